/* What only the logs of all processes together tell. Each function takes the summaries of them all,
 * whose groups are named after NCCL's hashes. */
#pragma once

#include "base/names.h"
#include "trace/reader.h"

/* In a summary's `provides`, until they are combined. */
#define KEEPS_OWN_TIMES (1U << 30) /* as its timeline has them */
#define HAS_ONE_DUMP (1U << 28)
#define MAY_OMIT_SMALL_CALLS (1U << 29)

/* Until the calls are joined, a `sequence` holds both the operation and the number within that. */
static inline int64_t inspector_sequence(enum collective_op op, int64_t number)
{
    return (int64_t)op << 48 | number;
}

static inline int64_t inspector_number(const struct call *call)
{
    return call->sequence & ((INT64_C(1) << 48) - 1);
}

/* Sets of summaries, by index, that shared communicators join. */
struct linked_sets {
    index_vec parents;
    struct names comms;
    index_vec first_members; /* by communicator */
};

void linked_sets_link(struct linked_sets *sets, size_t summary, const struct group *group);
size_t linked_sets_find(struct linked_sets *sets, size_t summary);
void linked_sets_free(struct linked_sets *sets);

/* Drops copies, and gives each summary its rank. The result is a part of `ranks`. Older runs stay
 * there if the loader can offer them for --run, and then it reads the chosen one again. */
summary_vec inspector_find_newest_run(summary_vec *ranks, string_vec *warnings);

/* Marks the summaries whose records cannot support a verdict, and says what to set next time. */
void inspector_check_coverage(summary_vec *ranks, string_vec *warnings);

/* Numbers each communicator's collectives in one sequence, and gives the members of each one end.
 */
void inspector_join_calls(summary_vec *ranks);

/* Like summary_infer_compute, but a rank may also compute during calls that run in the background.
 */
void inspector_infer_compute(summary_vec *ranks);
