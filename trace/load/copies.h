/* Leaves one of each set of files that are copies of each other: the fullest, and of equals the one
 * whose path looks most like the original's. */
#pragma once

#include "trace/load/identify.h"

extern const struct task_kind copies_task;

/* By what they unpack to. One that is the start of another is a copy too. */
bool copies_drop_by_content(struct scheduler *scheduler, identified_file_vec *files,
                            string_vec *copies, struct error *error);

/* Of rank files, by their identities. `copies` may be NULL. */
void copies_drop_by_identity(identified_file_vec *files, string_vec *copies);

/* Positive if the first looks more like the original's. */
int copies_compare_paths(const char *a, const char *b);

void copies_add(string_vec *copies, const char *copy, const char *original);

/* One warning for them all. Frees the list. */
void copies_warn(string_vec *copies, string_vec *warnings);
