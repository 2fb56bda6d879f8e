/* One process that is sampled: a rank or a descendant. It may exec, load Python late, or end. */
#pragma once

#include "collector/stacks/python_threads.h"

enum target_state {
    TARGET_NO_PYTHON, /* as far as is known */
    TARGET_PYTHON,
    TARGET_UNKNOWN_PYTHON,
    TARGET_FORBIDDEN_PYTHON,
    TARGET_GONE,
};

struct target {
    pid_t pid;
    char *unique_id;
    unsigned flags; /* of its samples */
    enum target_state state;
    struct image_mark image;
    struct python_threads threads;
    int64_t since, next_look; /* when it came into this state, and when to see if that holds */
    int64_t sampled;
    int64_t next_search, next_full_search; /* for children */
};

/* `parent` may be NULL. */
struct target *target_new(pid_t pid, const struct target *parent, int64_t now);

/* Brings `state` up to date. */
void target_follow(struct target *target, struct pass *pass);

/* Adds its children, if it is time to look for them. */
void target_search(struct target *target, int64_t now, int_vec *children);

void target_free(struct target *target, struct pass *pass);
