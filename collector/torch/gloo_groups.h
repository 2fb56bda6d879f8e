/* Which group each gloo context stands for. gloo knows only a rank and a size within the group;
 * the members come from PyTorch, through the Python hook. */
#pragma once

#include "collector/inject/emit.h"

struct gloo_group {
    struct group_handle handle;
    int size; /* 0 when unknown */
};

struct gloo_group gloo_group_of(const void *address);

/* By a gloo::transport::Context. Its id is 0 if it is not known. */
struct group_handle gloo_group_of_transport(const void *address);

/* The one group, with no members, for sends and receives of which only the wait is seen. */
struct group_handle gloo_group_of_exchanges(void);

/* Gives these members to the contexts that this thread created since gloo_groups_begin. */
void gloo_groups_begin(void);
void gloo_groups_name(const int *members, int size);
