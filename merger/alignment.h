/* A job on one clock, with its collectives matched. */
#pragma once

#include "merger/clocks.h"

/* The value of --steps. Both ends are included. */
struct step_range {
    int64_t first, last;
    bool given; /* false selects everything, even what lies in no step */
};

static inline bool step_range_has(const struct step_range *range, int64_t step)
{
    return !range->given || (step != UNKNOWN && step >= range->first && step <= range->last);
}

/* A stretch of a long run, which is aligned and analysed by itself. Times are on the common clock.
 * windows.h makes them. */
struct window {
    struct interval own;    /* without its end. Each call and step belongs to one window */
    struct interval loaded; /* that and a margin; it is unbounded at the run's start and end */
    /* Of the whole run. */
    bool has_marks, has_period, has_matches;
    /* Inferred steps. The first that starts at `anchor.start` or later has the anchor's number. */
    struct step anchor;
    int64_vec step_ends; /* while it is loaded */
    int64_t first_step;  /* the number of the one between the first two */
};

struct alignment {
    struct job *job;
    struct matching matching, p2p;
    struct rank_clock *clocks;          /* by rank index */
    const struct collective ***matched; /* by rank index, then by summary_index_of */
    struct interval window;
    int64_t start_up_end;      /* until then ranks wait for those that start later; or UNKNOWN */
    bool marks_are_inferred;   /* see step_choice.h */
    const struct window *part; /* NULL if the whole run is here. `window` is always the run's */
};

static inline struct interval alignment_own_time(const struct alignment *alignment)
{
    return alignment->part ? alignment->part->own : ALL_TIME;
}

/* A step counts by its start, a matched call by the last arrival, and any other by its start. */
static inline bool alignment_owns(const struct alignment *alignment, int64_t time)
{
    return !alignment->part ||
           (time >= alignment->part->own.start && time < alignment->part->own.end);
}

static inline bool alignment_has_start(const struct alignment *alignment)
{
    return !alignment->part || alignment->part->loaded.start == INT64_MIN;
}

static inline bool alignment_has_end(const struct alignment *alignment)
{
    return !alignment->part || alignment->part->loaded.end == INT64_MAX;
}

/* Moves the times in the job's summaries to the common clock, and adds to its warnings. */
void alignment_make(struct alignment *alignment, struct job *job);
/* For a long run, whose summaries hold no series: matches nothing. Takes over the clocks. */
void alignment_of_clocks(struct alignment *alignment, struct job *job, struct rank_clock *clocks);
/* Matches what the summaries hold, which is on the common clock. Borrows the run's clocks. */
void alignment_of_window(struct alignment *alignment, const struct alignment *run,
                         const struct window *window);
/* Moves only the rank's series to the common clock. */
void alignment_move_series(const struct alignment *alignment, size_t rank_index,
                           struct rank_summary *summary);
/* Adds and matches a barrier for each wait that the traces show but hold no call for. */
void alignment_add_unrecorded_waits(struct alignment *alignment);
/* Leaves out what came before the job's --last. */
void alignment_keep_last(struct alignment *alignment);
void alignment_free(struct alignment *alignment);

/* A time on the common clock, in nanoseconds since the Unix epoch. UNKNOWN if no file's times are
 * dates. */
int64_t alignment_wall_time(const struct alignment *alignment, int64_t common_time);

/* Numbers a rank's collective calls first, and its sends and receives after them. */
static inline size_t summary_index_of(const struct rank_summary *summary, const struct call *call)
{
    return call->op == OP_SEND_RECV ? summary->calls.count + (call - summary->p2p.items)
                                    : (size_t)(call - summary->calls.items);
}

/* The collective or send/recv pair that a call is part of; NULL if it is not matched. */
static inline const struct collective *
alignment_match_of(const struct alignment *alignment, size_t rank_index, const struct call *call)
{
    return alignment
        ->matched[rank_index][summary_index_of(&alignment->job->ranks.items[rank_index], call)];
}

static inline bool alignment_owns_call(const struct alignment *alignment, size_t rank_index,
                                       const struct call *call)
{
    const struct collective *match =
        alignment->part ? alignment_match_of(alignment, rank_index, call) : NULL;
    return alignment_owns(alignment,
                          (match ? match->calls[collective_last_member(match)] : call)->start);
}
