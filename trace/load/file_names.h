/* What a file's name says, in any letter case, and whatever packing or copying has added to it. */
#pragma once

#include <stdbool.h>

/* The base name in lower case, less those additions: "x.json" for "a/X (1).json.gz". The caller
 * frees it. */
char *file_plain_name(const char *path);

/* Whether the base name or the plain name ends so. Give the suffix in lower case. */
bool file_name_ends(const char *path, const char *suffix);

/* Such as train.log, slurm-12.out, job.o12, output.log.1 and stderr. */
bool file_name_is_of_log(const char *path);

/* Without .txt, which text corpora have too. */
bool file_name_is_surely_of_log(const char *path);

/* Such as run.zip and run.tar.xz. A PyTorch checkpoint is a zip file, but has no such name. */
bool file_name_is_of_archive(const char *path);
