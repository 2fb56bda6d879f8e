/* Which process and which steps a profiler trace is of. That tells several windows of one job from
 * files of different jobs. */
#pragma once

#include "base/error.h"
#include "trace/event.h"

/* Unmeasured clocks of one cluster are taken to agree this well. NTP does far better. */
#define CLOCK_TOLERANCE (60 * SECOND)

struct origin {       /* all zeroes is unknown */
    uint64_t process; /* a hash of its id */
    bool has_steps;
    int64_t first_step, last_step;
    int64_t first_id, last_id; /* of some operators; a process never counts them anew */
};

/* Notes its "External id". */
void origin_note_id(struct origin *origin, const struct trace_event *event);

/* Give it the host's operators and steps. */
static inline void origin_note_process(struct origin *origin, const struct trace_event *event)
{
    if (origin->process)
        return;
    origin->process = text_hash(event->process, 0) | 1;
    origin_note_id(origin, event);
}

static inline void origin_note_step(struct origin *origin, int64_t number)
{
    if (number == UNKNOWN)
        return;
    origin->first_step = origin->has_steps ? min64(origin->first_step, number) : number;
    origin->last_step = origin->has_steps ? max64(origin->last_step, number) : number;
    origin->has_steps = true;
}

/* What one file says about itself. */
struct file_origin {
    const char *path;
    int rank, world_size; /* -1 and 0 when it does not say */
    struct interval window;
    struct origin origin;
};
typedef VEC(struct file_origin) file_origin_vec;

/* Of two files of one rank, whether the job was started again between them. */
bool origin_is_rerun(const struct file_origin *earlier, const struct file_origin *later);

/* The files are sorted by rank and start. Fails, naming two files, unless all can be of one run. */
bool origin_check_one_job(const file_origin_vec *files, string_vec *warnings, struct error *error);
