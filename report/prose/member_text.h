/* Ranks, and what one of them was last seen to do, in plain words. */
#pragma once

#include <stdio.h>

#include "analysis/hang/stuck_call.h"

/* Writes "ranks 0-2", with `start` in place of the first letter. Writes nothing if there are no
 * ranks, and returns whether there are. */
bool member_text_ranks(FILE *out, const char *start, const int_vec *ranks);

/* The same for the members of a stuck call that meet a condition. */
#define MEMBER_TEXT_WHERE(out, start, call, member, condition)                                     \
    ({                                                                                             \
        int_vec ranks_ = {0};                                                                      \
        VEC_EACH (member, (call)->members)                                                         \
            if (condition)                                                                         \
                VEC_PUSH(ranks_, (member)->rank);                                                  \
        bool any_ = member_text_ranks(out, start, &ranks_);                                        \
        VEC_FREE(ranks_);                                                                          \
        any_;                                                                                      \
    })

/* " (node1, pid 4242)", as far as is known. With `is_example`, " (rank 0: node1, pid 4242)". */
void member_text_process(FILE *out, const struct rank_summary *summary, bool is_example);

/* "allreduce 8 of gloo group 0" */
void member_text_collective(FILE *out, enum collective_op op, int64_t sequence,
                            const struct group *group, int world_size);

/* "a receive from rank 1 (tag 7)" */
void member_text_message(FILE *out, const struct open_call *call);

/* "in the data loader", or NULL if it is in no phase. */
const char *member_text_phase(const struct final_state *final);

/* What a member with a file did last, as a few sentences. The caller frees it. */
char *member_text_last_activity(const struct hang_member *member);
