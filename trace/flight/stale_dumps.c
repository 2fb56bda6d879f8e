/* A rank that writes no dump leaves the file of an earlier run in its place. */
#include "trace/flight/combine.h"

/* PyTorch's default for NCCL. */
#define USUAL_TIMEOUT (600 * SECOND)

/* The members of one call make it within a timeout of each other. */
static int64_t longest_wait(const struct rank_summary *summary)
{
    return (summary->final.timeout ? summary->final.timeout : USUAL_TIMEOUT) + CLOCK_TOLERANCE;
}

/* A time by which every member had made a call: the last that this one finished with them. */
static int64_t all_active_after(const struct dump_member *member)
{
    const struct call *call = dump_member_last_joint_call(member);
    VEC_EACH (open, member->open_calls)
        if (call && (*open)->order == call->sequence && (*open)->failed_at != UNKNOWN)
            return UNKNOWN;
    return call ? call->issued - longest_wait(member->summary) : UNKNOWN;
}

static bool is_waiting(const struct dump_member *member)
{
    VEC_EACH (call, member->open_calls)
        if ((*call)->progress == PROGRESS_UNFINISHED || (*call)->progress == PROGRESS_STARTED)
            return true;
    return false;
}

static void mark_in_group(const struct shared_group *group, string_vec *warnings)
{
    const struct dump_member *newest = group->members.items;
    int64_t active = UNKNOWN;
    VEC_EACH (member, group->members) {
        active = max64(active, all_active_after(member));
        newest = member->summary->final.time > newest->summary->final.time ? member : newest;
    }
    VEC_EACH (member, group->members) {
        struct rank_summary *summary = member->summary;
        int64_t end = summary->final.time;
        if (summary->rank < 0 || end == UNKNOWN)
            continue;
        /* A wait that long would have ended the run before the newest dump's last call. */
        bool outwaits =
            is_waiting(member) && newest->summary->final.time - end > 2 * longest_wait(summary);
        bool differs = member->group->size && newest->group->size &&
                       member->group->size != newest->group->size;
        if (end >= active && !outwaits && !differs)
            continue;
        WARN(warnings,
             "%s: left out, as it is of an earlier run or moment than %s: it ends %s sooner%s.",
             summary_path(summary), summary_path(newest->summary),
             format_duration(newest->summary->final.time - end).text,
             differs ? ", and has other groups" : "");
        summary->rank = -1;
    }
}

void dumps_mark_stale(const shared_group_vec *groups, string_vec *warnings)
{
    VEC_EACH (group, *groups)
        mark_in_group(group, warnings);
}
