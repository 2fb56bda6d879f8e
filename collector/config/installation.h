/* Where ddptrace's own files are, and what other tools the job is set up to load. */
#pragma once

/* A path below the folder that holds bin/, lib/ and share/. The caller frees it. */
char *installation_path(const char *relative);

/* What another tool has put in that variable, or NULL. */
const char *foreign_setting(const char *variable);

/* The profiler plugin that NCCL would load without us, or NULL. The caller frees it. */
char *foreign_nccl_plugin(void);
