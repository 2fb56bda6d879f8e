#include "trace/final_state.h"

#include "base/numbers.h"

LAYOUT(open_call, NUMBER(group), NUMBER(sequence), NUMBER(bytes), NUMBER(order), NUMBER(entered),
       NUMBER(failed_at), NUMBER(root), NUMBER(op), NUMBER(progress), NUMBER(by_channels),
       NUMBER(blocks), NUMBER(flags), NUMBER(peer), NUMBER(tag), NUMBER(in_graph), NUMBER(frame),
       NUMBER(elements), NUMBER(is_recent));
LAYOUT(open_setup, NUMBER(kind), NUMBER(entered), NUMBER(failed_at), NUMBER(id), NUMBER(size),
       NUMBERS(members));
LAYOUT(failure, NUMBER(time), NUMBER(signal), NUMBER(exit_status), NUMBER(is_out_of_memory),
       STRING(exception), STRING(message), NUMBER(traceback), NUMBER(is_of_transport));
LAYOUT(final_state, NUMBER(time), NUMBER(has_end), NUMBER(exited_cleanly), NUMBER(is_running),
       NUMBER(lacks_start), NUMBER(last_loss), NUMBER(last_pause), NUMBER(earlier_progress),
       NUMBER(was_moving), NUMBER(states_lag), NUMBER(timeout), NUMBER(gpu_may_wait), NUMBER(phase),
       NUMBER(phase_start), NUMBER(process_state), STRING(range), STRING(stuck_kernel),
       STRUCTS(open_calls, open_call), NUMBERS(work_ends), NUMBER(pid), NUMBER(started),
       NUMBER(never_joined), NUMBERS(setups), STRUCT(setup, open_setup), STRUCT(failure, failure));

struct final_state final_state_empty(void)
{
    return (struct final_state){.last_loss = UNKNOWN,
                                .last_pause = UNKNOWN,
                                .earlier_progress = UNKNOWN,
                                .phase = -1,
                                .phase_start = UNKNOWN,
                                .started = UNKNOWN,
                                .setup = {.entered = UNKNOWN, .failed_at = UNKNOWN},
                                .failure = {.time = UNKNOWN}};
}

bool final_state_has_entered(const struct final_state *final, const struct open_setup *setup)
{
    size_t lower = VEC_PARTITION(id, final->setups, *id < setup->id);
    return lower < final->setups.count && final->setups.items[lower] == setup->id;
}

void final_state_move_times(struct final_state *final,
                            int64_t (*move)(const void *context, int64_t time), const void *context)
{
    int64_t *const times[] = {
        &final->time,        &final->last_loss, &final->last_pause,    &final->earlier_progress,
        &final->phase_start, &final->started,   &final->setup.entered, &final->setup.failed_at,
        &final->failure.time};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        *times[i] = *times[i] == UNKNOWN ? UNKNOWN : move(context, *times[i]);
    VEC_EACH (end, final->work_ends)
        *end = move(context, *end);
    VEC_EACH (call, final->open_calls) {
        call->entered = move(context, call->entered);
        call->failed_at = call->failed_at == UNKNOWN ? UNKNOWN : move(context, call->failed_at);
    }
}

void final_state_free(struct final_state *final)
{
    free(final->range);
    free(final->stuck_kernel);
    free(final->failure.exception);
    free(final->failure.message);
    VEC_FREE(final->open_calls);
    VEC_FREE(final->work_ends);
    VEC_FREE(final->setups);
    VEC_FREE(final->setup.members);
}
