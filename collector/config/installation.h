/* Where ddptrace's own files are, and what other tools the job is set up to load. */
#pragma once

/* A wheel has its own folder, since `pip install --target` drops lib/. */
#ifndef LIBRARY_FOLDER
#define LIBRARY_FOLDER "lib"
#endif
#define LINK_LIBRARY "libddptrace-shard.so"

/* A path below the folder that holds bin/, lib/ and share/. The caller frees it. */
char *installation_path(const char *relative);

/* The shell command that builds the library through which report and merge share work under
 * mpirun. The caller frees it. */
char *installation_link_command(void);

/* What another tool has put in that variable, or NULL. */
const char *foreign_setting(const char *variable);

/* The profiler plugin that NCCL would load without us, or NULL. The caller frees it. */
char *foreign_nccl_plugin(void);
