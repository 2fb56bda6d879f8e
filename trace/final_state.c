#include "trace/final_state.h"

#include "base/numbers.h"

LAYOUT(open_call, NUMBER(group), NUMBER(sequence), NUMBER(bytes), NUMBER(order), NUMBER(entered),
       NUMBER(failed_at), NUMBER(root), NUMBER(op), NUMBER(progress), NUMBER(by_channels),
       NUMBER(blocks), NUMBER(flags), NUMBER(peer), NUMBER(tag), NUMBER(in_graph));
LAYOUT(open_setup, NUMBER(kind), NUMBER(entered), NUMBER(failed_at), NUMBER(ordinal),
       NUMBERS(members));
LAYOUT(failure, NUMBER(time), NUMBER(signal), NUMBER(exit_status), NUMBER(is_out_of_memory),
       STRING(exception), STRING(message), NUMBER(traceback));
LAYOUT(final_state, NUMBER(time), NUMBER(has_end), NUMBER(exited_cleanly), NUMBER(is_running),
       NUMBER(lacks_start), NUMBER(last_loss), NUMBER(last_pause), NUMBER(earlier_progress),
       NUMBER(gpu_may_wait), NUMBER(phase), NUMBER(phase_start), NUMBER(process_state),
       STRING(range), STRING(stuck_kernel), STRUCTS(open_calls, open_call), NUMBER(pid),
       NUMBER(never_joined), NUMBER(groups_made), STRUCT(setup, open_setup),
       STRUCT(failure, failure));

struct final_state final_state_empty(void)
{
    return (struct final_state){.last_loss = UNKNOWN,
                                .last_pause = UNKNOWN,
                                .earlier_progress = UNKNOWN,
                                .phase = -1,
                                .phase_start = UNKNOWN,
                                .setup = {.entered = UNKNOWN, .failed_at = UNKNOWN},
                                .failure = {.time = UNKNOWN}};
}

void final_state_move_times(struct final_state *final,
                            int64_t (*move)(const void *context, int64_t time), const void *context)
{
    int64_t *const times[] = {&final->time,
                              &final->last_loss,
                              &final->last_pause,
                              &final->earlier_progress,
                              &final->phase_start,
                              &final->setup.entered,
                              &final->setup.failed_at,
                              &final->failure.time};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        *times[i] = *times[i] == UNKNOWN ? UNKNOWN : move(context, *times[i]);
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
    VEC_FREE(final->setup.members);
}
