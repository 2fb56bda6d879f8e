#include "merger/keep_last.h"

#define DROPPED SIZE_MAX

struct rank_cut {
    int64_t time;
    size_t *places; /* by summary_index_of: where the call moves in its list, or DROPPED */
};

/* A reader that skips the start does so by each file's own end, so only what follows the latest of
 * those cuts is whole. Profilers stop at different times, so there the median end counts. */
static int64_t shared_cut(const struct alignment *alignment, int reference)
{
    const struct job *job = alignment->job;
    int64_t read_since = UNKNOWN;
    int64_vec ends = {0};
    for (size_t rank_index = reference; rank_index < job->ranks.count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        const struct rank_clock *clock = &alignment->clocks[rank_index];
        if (clock->reference != reference)
            continue;
        VEC_PUSH(ends, summary->window.end);
        if (summary->sources.items->since)
            read_since =
                max64(read_since, clock_to_common(&clock->map, summary->sources.items->since));
    }
    int64_t end = lower_median64(ends.items, ends.count);
    VEC_FREE(ends);
    return read_since != UNKNOWN ? read_since : end - job->last;
}

static size_t *place_of(const struct job *job, const struct rank_cut *cuts, int rank_index,
                        const struct call *call)
{
    return &cuts[rank_index].places[summary_index_of(&job->ranks.items[rank_index], call)];
}

static void choose_unmatched(const struct alignment *alignment, const struct rank_cut *cuts,
                             int rank_index, const call_vec *calls)
{
    const struct rank_summary *summary = &alignment->job->ranks.items[rank_index];
    bool *has_match = xcalloc(summary->groups.count, sizeof *has_match),
         *has_earlier_match = xcalloc(summary->groups.count, sizeof *has_earlier_match);
    VEC_EACH (call, *calls)
        has_match[call->group] |= alignment_match_of(alignment, rank_index, call) != NULL;
    VEC_EACH (call, *calls) {
        if (alignment_match_of(alignment, rank_index, call)) {
            has_earlier_match[call->group] = true;
            continue;
        }
        /* A root or a sender can be done before its partner starts, and so not have been read. */
        bool may_be_cut = summary->final.earlier_progress != UNKNOWN &&
                          !has_earlier_match[call->group] && has_match[call->group];
        bool is_kept =
            call->end == UNKNOWN || (call->start >= cuts[rank_index].time && !may_be_cut);
        *place_of(alignment->job, cuts, rank_index, call) = is_kept ? 0 : DROPPED;
    }
    free(has_match);
    free(has_earlier_match);
}

static void choose_matched(const struct job *job, const struct rank_cut *cuts,
                           struct matching *matching)
{
    VEC_EACH (collective, matching->collectives) {
        bool is_kept = false;
        for (size_t member = 0; member < collective_size(collective); member++)
            is_kept |= collective->calls[member]->end >=
                       cuts[collective_rank_index(collective, member)].time;
        for (size_t member = 0; !is_kept && member < collective_size(collective); member++)
            *place_of(job, cuts, collective_rank_index(collective, member),
                      collective->calls[member]) = DROPPED;
    }
}

static void number_places(size_t *places, size_t count)
{
    for (size_t i = 0, kept = 0; i < count; i++)
        places[i] = places[i] == DROPPED ? DROPPED : kept++;
}

/* Points at where the call is about to move, or at NULL. */
static bool repoint(const struct job *job, const struct rank_cut *cuts, int rank_index,
                    const struct call **call)
{
    const struct rank_summary *summary = &job->ranks.items[rank_index];
    const call_vec *calls = (*call)->op == OP_SEND_RECV ? &summary->p2p : &summary->calls;
    size_t place = *place_of(job, cuts, rank_index, *call);
    *call = place == DROPPED ? NULL : &calls->items[place];
    return *call;
}

static void repoint_all(const struct job *job, const struct rank_cut *cuts,
                        struct matching *matching)
{
    VEC_EACH (collective, matching->collectives) {
        for (size_t member = 0; member < collective_size(collective); member++)
            repoint(job, cuts, collective_rank_index(collective, member),
                    &collective->calls[member]);
        if (!collective->calls[0]) {
            free(collective->calls);
            collective->calls = NULL;
        }
    }
    VEC_KEEP(collective, matching->collectives, collective->calls);
    VEC_EACH (comm, matching->comms)
        VEC_EACH (member, comm->members)
            VEC_KEEP(call, member->calls, repoint(job, cuts, member->rank_index, call));
}

static void keep_intervals(interval_set *set, int64_t time)
{
    VEC_KEEP(interval, *set, interval->end > time);
    if (set->count)
        set->items[0].start = max64(set->items[0].start, time);
}

static void keep_calls(struct rank_summary *summary, call_vec *calls, const size_t *places)
{
    VEC_EACH (call, *calls)
        if (places[call - calls->items] == DROPPED)
            summary->final.earlier_progress = max64(summary->final.earlier_progress, call->end);
    VEC_KEEP(call, *calls, places[call - calls->items] != DROPPED);
}

/* The activity stays, as it is only read within steps. So does a step that the device is still
 * working on, and the last one, which tells how far a rank came. */
static void cut_summary(struct rank_summary *summary, const struct rank_cut *cut)
{
    keep_calls(summary, &summary->p2p, cut->places + summary->calls.count);
    keep_calls(summary, &summary->calls, cut->places);
    int64_t issued = cut->time;
    VEC_EACH (work, summary->activity.work)
        if (work->end > cut->time && work->issued != UNKNOWN)
            issued = min64(issued, work->issued);
    VEC_KEEP(step, summary->steps, step->end > issued || step == &VEC_LAST(summary->steps));
    keep_intervals(&summary->compute, cut->time);
    keep_intervals(&summary->unexplained, cut->time);
    summary->window.start = max64(summary->window.start, cut->time);
    summary->window.end = max64(summary->window.end, summary->window.start);
}

void keep_last(struct alignment *alignment)
{
    struct job *job = alignment->job;
    int count = (int)job->ranks.count;
    struct rank_cut *cuts = xcalloc(count, sizeof *cuts);
    for (int rank_index = 0; rank_index < count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        int reference = alignment->clocks[rank_index].reference;
        cuts[rank_index] = (struct rank_cut){
            reference == rank_index ? shared_cut(alignment, reference) : cuts[reference].time,
            xcalloc(summary->calls.count + summary->p2p.count, sizeof(size_t))};
    }
    choose_matched(job, cuts, &alignment->matching);
    choose_matched(job, cuts, &alignment->p2p);
    for (int rank_index = 0; rank_index < count; rank_index++) {
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        choose_unmatched(alignment, cuts, rank_index, &summary->calls);
        choose_unmatched(alignment, cuts, rank_index, &summary->p2p);
        number_places(cuts[rank_index].places, summary->calls.count);
        number_places(cuts[rank_index].places + summary->calls.count, summary->p2p.count);
    }
    repoint_all(job, cuts, &alignment->matching);
    repoint_all(job, cuts, &alignment->p2p);
    alignment->window.start = max64(alignment->window.start, cuts[0].time);
    alignment->window.end = max64(alignment->window.end, alignment->window.start);
    for (int rank_index = 0; rank_index < count; rank_index++) {
        cut_summary(&job->ranks.items[rank_index], &cuts[rank_index]);
        free(cuts[rank_index].places);
    }
    free(cuts);
}
