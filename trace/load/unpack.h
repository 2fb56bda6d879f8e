/* Puts what archives and pipes hold into temporary storage, so that it can be read like files. */
#pragma once

#include "trace/load/inputs.h"

#define STANDARD_INPUT "standard input"

extern const struct task_kind unpack_task;

/* Replaces each archive by those of its members that a folder's search would take, with paths such
 * as "run.zip/rank0.json". Only the process that unpacks one can read them, so an archive's or a
 * pipe's locality must be a single process. What cannot be unpacked gets a warning. */
bool unpack_inputs(struct scheduler *scheduler, const struct input_request *request,
                   input_file_vec *files, string_vec *warnings, struct error *error);

/* Gives back this process's storage. */
void unpack_forget(void);
