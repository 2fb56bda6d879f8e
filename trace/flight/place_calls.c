/* With TORCH_NCCL_ENABLE_TIMING a dump has the exact length of each call on the GPU, but not when
 * it ran. The members of a collective end together, so their lengths alone give their waits. The
 * end itself is put at the earliest time that the dumps allow. */
#include "trace/flight/combine.h"

/* ProcessGroupNCCL's watchdog looks every tenth of a second, and later backends every second. */
#define WATCHDOG_DELAY (1100 * MILLISECOND)

static bool is_timed(const struct call *call)
{
    return call && call->end != UNKNOWN;
}

/* `last_end` is that of the group's collective before it. */
static int64_t earliest_end(const struct shared_group *group, int64_t sequence, int64_t last_end)
{
    int64_t end = UNKNOWN, noticed = INT64_MAX;
    VEC_EACH (member, group->members) {
        const struct call *call = dump_member_call(member, sequence);
        if (!is_timed(call))
            continue;
        end = max64(end, max64(call->start, last_end) + (call->end - call->start));
        noticed = call->tag == UNKNOWN ? noticed : min64(noticed, call->tag);
    }
    end = noticed == INT64_MAX ? end : max64(end, noticed - WATCHDOG_DELAY);
    return min64(end, MAX_TIME);
}

static void place_group(const struct shared_group *group)
{
    int64_vec sequences = {0};
    int64_t last_end = 0;
    const struct dump_member *fullest = shared_group_fullest(group);
    VEC_EACH (call, fullest->calls)
        if ((*call)->end != UNKNOWN)
            VEC_PUSH(sequences, (*call)->sequence);
    sequences.count = sequences.count ? sort_distinct64(sequences.items, sequences.count) : 0;
    VEC_EACH (sequence, sequences) {
        last_end = max64(last_end, earliest_end(group, *sequence, last_end));
        VEC_EACH (member, group->members) {
            struct call *call = dump_member_call(member, *sequence);
            if (!is_timed(call))
                continue;
            /* The host's time would pass for a launch that came too late. */
            call->start = call->issued = last_end - (call->end - call->start);
            call->end = last_end;
        }
    }
    VEC_FREE(sequences);
}

void dumps_place_calls(const shared_group_vec *groups)
{
    VEC_EACH (group, *groups)
        if (group->members.items->group->on_device)
            place_group(group);
}
