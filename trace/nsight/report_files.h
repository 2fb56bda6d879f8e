/* Nsight Systems' own report files. Their format is closed, so they must be exported first. */
#pragma once

#include "base/text.h"

/* Without that option, NCCL's sizes, peers and communicators are left out. */
#define EXPORT_COMMAND "nsys export --type sqlite --include-json true"

bool report_file_is(const char *path, struct text head);

/* Where `nsys export` puts its result by default. The caller frees it. */
char *report_file_export_path(const char *path);

/* A sentence with no full stop, which ends with the command for the first. The caller frees it. */
char *report_files_advice(const string_vec *paths);
