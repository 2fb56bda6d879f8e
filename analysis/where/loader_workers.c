#include "analysis/where/loader_workers.h"

#include <math.h>

enum worker_state {
    NO_WORKER,
    WORKER_IDLE,
    WORKER_FETCHES
};

/* By frame. The caller frees it. */
static enum worker_state *states_of(const struct stacks *stacks)
{
    enum worker_state *states = xcalloc(stacks->frames.count + 1, sizeof *states);
    for (uint32_t frame = 1; frame <= stacks->frames.count; frame++) {
        struct text file = stacks_location(stacks, frame).file;
        states[frame] = text_has(file, "torch/utils/data/_utils/fetch.py") ? WORKER_FETCHES
                        : text_has(file, "torch/utils/data/_utils/worker.py")
                            ? WORKER_IDLE
                            : states[stacks_frame(stacks, frame)->caller];
    }
    return states;
}

double loader_workers_busy(const struct job *job, const struct step_table *table, int rank_index)
{
    const struct stacks *stacks = &job->ranks.items[rank_index].stacks;
    int64_t start = step_table_span(table, rank_index, table->judged.items[0])->host.start;
    int64_t end = step_table_span(table, rank_index, VEC_LAST(table->judged))->host.end;
    enum worker_state *states = states_of(stacks);
    double times[WORKER_FETCHES + 1] = {0};
    VEC_EACH (sample, stacks->samples)
        if (sample->flags & STACK_OF_WORKER && sample->flags & STACK_IS_MAIN)
            times[states[sample->frame]] +=
                (double)max64(min64(sample->end, end) - max64(sample->start, start), 0);
    free(states);
    double all = times[WORKER_IDLE] + times[WORKER_FETCHES];
    return all > 0 ? times[WORKER_FETCHES] / all : NAN;
}
