/* Finds the calls that bring ranks together, and that some are stuck in: start-up, and making a
 * group. */
#include "analysis/hang/stuck_call.h"
#include "base/names.h"

static bool is_in(const struct final_state *final, const struct open_setup *setup)
{
    return final->setup.kind != SETUP_NONE && final->setup.id == setup->id;
}

static struct hang_member member_of(const struct job *job, int rank, const struct open_setup *setup,
                                    int64_t peers_until)
{
    struct hang_member member = member_outside(job, rank, setup->entered, peers_until);
    if (!member.summary)
        return member;
    const struct final_state *final = &member.summary->final;
    if (is_in(final, setup)) {
        member.entered = final->setup.entered;
        member.failed_at = final->setup.failed_at;
        member.state = final->exited_cleanly                ? MEMBER_FINISHED
                       : final->last_loss >= member.entered ? MEMBER_RECORDS_LOST
                                                            : MEMBER_INSIDE;
    } else if (final_state_has_entered(final, setup)) {
        member.state = MEMBER_FINISHED;
    }
    return member;
}

struct meeting {
    const struct open_setup *setup;
    int_vec inside;
    int64_t until; /* how long their files go on */
};

static void examine(struct stuck_search *search, const struct meeting *meeting)
{
    const struct job *job = search->job;
    const struct open_setup *setup = meeting->setup;
    struct stuck_call stuck =
        stuck_call_empty(setup->kind == SETUP_JOIN ? STUCK_JOIN : STUCK_GROUP);
    if (setup->members.count == 0 && setup->size == job->world_size) {
        for (int rank = 0; rank < job->world_size; rank++)
            VEC_PUSH(stuck.members, member_of(job, rank, setup, meeting->until));
    } else {
        const int_vec *ranks = setup->members.count ? &setup->members : &meeting->inside;
        VEC_EACH (rank, *ranks)
            VEC_PUSH(stuck.members, member_of(job, *rank, setup, meeting->until));
        stuck.unidentified = (int)max64(setup->size - (int64_t)ranks->count, 0);
    }
    stuck_call_mark_too_late(&stuck);
    stuck_call_measure(&stuck, search->still_runs);
    stuck_search_offer(search, &stuck);
}

void stuck_setups_find(struct stuck_search *search)
{
    struct names ids = {0};
    VEC(struct meeting) meetings = {0};
    VEC_EACH (summary, search->job->ranks) {
        const struct open_setup *setup = &summary->final.setup;
        if (setup->kind == SETUP_NONE)
            continue;
        size_t index =
            names_intern(&ids, (struct text){(const char *)&setup->id, sizeof setup->id});
        if (index >= meetings.count)
            index = VEC_PUSH(meetings, (struct meeting){.setup = setup});
        VEC_PUSH(meetings.items[index].inside, summary->rank);
        meetings.items[index].until = max64(meetings.items[index].until, summary->final.time);
    }
    VEC_EACH (meeting, meetings) {
        examine(search, meeting);
        VEC_FREE(meeting->inside);
    }
    VEC_FREE(meetings);
    names_free(&ids);
}
