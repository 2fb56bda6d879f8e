/* Whose code a frame is in, told from its file's path. */
#pragma once

#include "trace/stacks.h"

enum code_owner {
    OWNER_RUNTIME, /* Python itself, PyTorch, the C library, and our own hooks */
    OWNER_PACKAGE, /* any other installed package */
    OWNER_USER
};

enum code_owner code_owner_of(struct text file);

/* The innermost frame of a stack in the user's code; failing that, in a package; or NO_FRAME. */
uint32_t code_owner_user_frame(const struct stacks *stacks, uint32_t stack);

/* "torch" or "logging"; empty for the user's own code. */
struct text code_owner_library(struct text file);

/* Whether a new process's own work begins here. A forked one has its parent's frames above that. */
bool code_owner_starts_process(struct location location);

/* Whether it is a library's function that writes a checkpoint. */
bool code_owner_saves(struct location location);

/* Whether a frame is one of the wrappers that we put into the job. */
bool code_owner_is_hook(struct text file);
