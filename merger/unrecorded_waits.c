#include "merger/unrecorded_waits.h"

#define SHORTEST_WAIT MILLISECOND
#define TIMES_CLOCK_ERROR 4
#define MIN_REPEATS 3
/* As parts of the longest wait: how far apart the members may resume, and how long after the last
 * arrival, at most and as a rule. */
#define TOGETHER 25
#define LONGEST_RELEASE 2
#define USUAL_RELEASE 8

/* The time before a collective in which a rank does nothing, and no launch says why. */
struct silence {
    int64_t start, end;
    int64_t previous_start; /* of the rank's collective before */
    const struct collective *next;
    int64_t step;
    struct call *overhang; /* a call that reaches into it, though its other members had left */
};

struct silent_rank {
    VEC(struct silence) silences; /* by end */
    call_vec barriers;
};

/* Ranks that may wait for each other. */
struct party {
    int_vec members; /* rank indices, rising */
    double waited;
    struct party *first_alike; /* many groups may have the same members */
    size_t found_before;       /* `parties_found` at its last search that found nothing */
};
typedef VEC(struct party) party_vec;

struct meeting {
    int64_t seen_at, first_arrival, last_arrival, release;
};
typedef VEC(struct meeting) meeting_vec;

struct search {
    const struct alignment *alignment;
    struct silent_rank *ranks;
    size_t parties_found;
};

/* When the call could have ended: a member that stays far longer is waiting for something else. */
static int64_t end_with_peers(const struct collective *collective, const struct call *call)
{
    if (!collective || !collective->synchronises || collective_size(collective) < 3)
        return call->end;
    int64_t end = INT64_MIN;
    for (size_t i = 0, seen = 0; i < collective_size(collective) && seen < 2; i++) {
        seen += collective->calls[i] != call;
        end = collective->calls[i] != call ? max64(end, collective->calls[i]->end) : end;
    }
    return end > call->start && call->end - end > SHORTEST_WAIT ? end : call->end;
}

static void find_silences(struct search *search, size_t rank_index)
{
    const struct alignment *alignment = search->alignment;
    struct rank_summary *summary = &alignment->job->ranks.items[rank_index];
    const struct activity *activity = &summary->activity;
    if (activity->granularity != GRANULARITY_KERNELS || activity_has_launches(activity))
        return;
    const interval_set *const sets[] = {&summary->compute,   &summary->unexplained,
                                        &summary->unsampled, &activity->copies,
                                        &activity->input,    &activity->garbage_collection};
    interval_set busy = {0};
    VEC_EACH (call, summary->p2p)
        intervals_add(&busy, call->start, call->end);
    intervals_normalise(&busy);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        intervals_unite(&busy, sets[i]);
    int64_t calls_end = summary->window.start;
    struct call *overhang = NULL;
    VEC_EACH (call, summary->calls) {
        const struct collective *collective = alignment_match_of(alignment, rank_index, call);
        size_t begun = VEC_PARTITION(span, busy, span->start < call->start);
        int64_t ready = max64(calls_end, begun ? busy.items[begun - 1].end : INT64_MIN);
        if (begun && !summary_knows_issue(summary, call))
            VEC_PUSH(search->ranks[rank_index].silences,
                     (struct silence){min64(ready, call->start), call->start,
                                      call > summary->calls.items ? call[-1].start : INT64_MIN,
                                      collective, call->step, overhang});
        int64_t end = call->end == UNKNOWN ? INT64_MAX : end_with_peers(collective, call);
        overhang = end < call->end ? call : NULL;
        calls_end = max64(calls_end, end);
    }
    VEC_FREE(busy);
}

/* The one that holds `time`, or else ends nearest to it; NULL if the rank has none. */
static struct silence *silence_at(const struct search *search, int rank_index, int64_t time)
{
    const struct silent_rank *rank = &search->ranks[rank_index];
    size_t over = VEC_PARTITION(silence, rank->silences, silence->end < time);
    struct silence *before = over ? &rank->silences.items[over - 1] : NULL;
    struct silence *after = over < rank->silences.count ? &rank->silences.items[over] : NULL;
    return after && (!before || after->start - time < time - before->end) ? after : before;
}

/* Whether the members' silences around `time` look like a barrier. */
static bool find_meeting(const struct search *search, const struct party *party, int64_t time,
                         struct meeting *meeting)
{
    *meeting = (struct meeting){time, INT64_MAX, INT64_MIN, INT64_MAX};
    int64_t clock_error = 0, last_call = INT64_MIN;
    const struct collective *next = NULL;
    bool share_next = true;
    VEC_EACH (member, party->members) {
        const struct silence *silence = silence_at(search, *member, time);
        if (!silence)
            return false;
        meeting->first_arrival = min64(meeting->first_arrival, silence->start);
        meeting->last_arrival = max64(meeting->last_arrival, silence->start);
        meeting->release = min64(meeting->release, silence->end);
        clock_error = max64(clock_error, search->alignment->clocks[*member].uncertainty);
        if (meeting->last_arrival - meeting->release > clock_error)
            return false;
        last_call = max64(last_call, silence->overhang ? INT64_MIN : silence->previous_start);
        share_next &= silence->next && (!next || silence->next == next);
        next = silence->next;
    }
    int64_t wait = meeting->last_arrival - meeting->first_arrival;
    size_t together = 0;
    VEC_EACH (member, party->members)
        together += silence_at(search, *member, time)->end - meeting->release <= wait / TOGETHER;
    /* A rank that makes many calls starts one at any time, so that proves nothing. */
    bool is_telling = share_next || last_call < meeting->last_arrival - wait / 2;
    return wait >= SHORTEST_WAIT && wait / TIMES_CLOCK_ERROR > clock_error && is_telling &&
           2 * together > party->members.count &&
           meeting->release - meeting->last_arrival <= wait / LONGEST_RELEASE;
}

/* None unless they come in most steps, and the last arrival is what ends them. */
static meeting_vec find_meetings(const struct search *search, const struct party *party)
{
    int64_vec times = {0};
    meeting_vec meetings = {0};
    VEC_EACH (member, party->members)
        VEC_EACH (silence, search->ranks[*member].silences)
            if (silence->end - silence->start >= SHORTEST_WAIT)
                VEC_PUSH(times, silence->end);
    sort64(times.items, times.count);
    size_t prompt = 0;
    VEC_EACH (time, times) {
        struct meeting meeting;
        if (!find_meeting(search, party, *time, &meeting) ||
            (meetings.count && meeting.first_arrival <= VEC_LAST(meetings).release))
            continue;
        VEC_PUSH(meetings, meeting);
        prompt += meeting.release - meeting.last_arrival <=
                  (meeting.last_arrival - meeting.first_arrival) / USUAL_RELEASE;
    }
    size_t steps = search->alignment->job->ranks.items[party->members.items[0]].steps.count;
    if (prompt < MIN_REPEATS || 2 * prompt <= meetings.count || 2 * meetings.count <= steps)
        meetings.count = 0;
    VEC_FREE(times);
    return meetings;
}

static void add_barriers(struct search *search, const struct party *party,
                         const meeting_vec *meetings)
{
    struct rank_summary *summaries = search->alignment->job->ranks.items;
    search->parties_found++;
    VEC_EACH (member, party->members) {
        struct group group = {xformat("unrecorded %zu", search->parties_found),
                              .size = (int)party->members.count,
                              .named = true,
                              .on_device = true,
                              .last_order = UNKNOWN,
                              .last_entry = UNKNOWN};
        VEC_EACH (other, party->members)
            VEC_PUSH(group.members, summaries[*other].rank);
        unsigned index = (unsigned)summary_add_group(&summaries[*member], group);
        VEC_EACH (meeting, *meetings) {
            struct silence *silence = silence_at(search, *member, meeting->seen_at);
            int64_t start = min64(silence->start, meeting->release - 1);
            VEC_PUSH(search->ranks[*member].barriers,
                     (struct call){start, meeting->release, start, UNKNOWN,
                                   meeting - meetings->items, silence->step, index, .root = -1,
                                   OP_BARRIER, CALL_SYNCHRONISES});
            if (silence->overhang)
                silence->overhang->end = min64(silence->overhang->end, silence->start);
            silence->start = meeting->release;
        }
    }
}

static int root_of(int *roots, int rank_index)
{
    while (roots[rank_index] != rank_index)
        rank_index = roots[rank_index] = roots[roots[rank_index]];
    return rank_index;
}

/* The members of each communicator, and of each pipeline. */
static party_vec list_parties(const struct alignment *alignment)
{
    party_vec parties = {0};
    int count = (int)alignment->job->ranks.count, *roots = xcalloc(count, sizeof *roots);
    for (int rank_index = 0; rank_index < count; rank_index++) {
        roots[rank_index] = rank_index;
        VEC_PUSH(parties, (struct party){0});
    }
    VEC_EACH (channel, alignment->p2p.comms) {
        int root = root_of(roots, channel->members.items[0].rank_index);
        roots[root_of(roots, channel->members.items[1].rank_index)] = root;
    }
    for (int rank_index = 0; rank_index < count; rank_index++) {
        struct party *pipeline = &parties.items[root_of(roots, rank_index)];
        VEC_PUSH(pipeline->members, rank_index);
    }
    VEC_EACH (comm, alignment->matching.comms) {
        struct party party = {0};
        VEC_EACH (member, comm->members)
            VEC_PUSH(party.members, member->rank_index);
        VEC_PUSH(parties, party);
    }
    free(roots);
    return parties;
}

static bool can_meet(const struct alignment *alignment, const struct party *party)
{
    VEC_EACH (member, party->members)
        if (alignment->clocks[*member].reference != 0)
            return false;
    return party->members.count > 1;
}

static int by_falling_wait(const void *a, const void *b)
{
    const struct party *left = *(const struct party *const *)a,
                       *right = *(const struct party *const *)b;
    return left->waited != right->waited ? COMPARE(right->waited, left->waited)
                                         : COMPARE(left, right);
}

static double time_in_meetings(const struct search *search, const struct party *party)
{
    double waited = 0;
    meeting_vec meetings = find_meetings(search, party);
    VEC_EACH (meeting, meetings)
        VEC_EACH (member, party->members)
            waited += (double)(meeting->last_arrival -
                               silence_at(search, *member, meeting->seen_at)->start);
    VEC_FREE(meetings);
    return waited;
}

/* One silence can hold two waits in a row. The second shows only once the first is known, so the
 * party that explains the most goes first. */
static void explain_silences(struct search *search)
{
    party_vec parties = list_parties(search->alignment);
    VEC(struct party *) order = {0};
    struct names memberships = {0};
    VEC(struct party *) distinct = {0};
    VEC_EACH (party, parties) {
        if (!can_meet(search->alignment, party))
            continue;
        size_t index =
            names_intern(&memberships, (struct text){(const char *)party->members.items,
                                                     party->members.count * sizeof(int)});
        if (index >= distinct.count) {
            VEC_PUSH(distinct, party);
            party->waited = time_in_meetings(search, party);
            party->found_before = SIZE_MAX;
        }
        party->first_alike = distinct.items[index];
        party->waited = party->first_alike->waited;
        VEC_PUSH(order, party);
    }
    VEC_SORT(order, by_falling_wait);
    VEC_EACH (each, order) {
        struct party *party = (*each)->first_alike;
        if (order.items[0]->waited <= 0 || party->found_before == search->parties_found)
            continue;
        meeting_vec meetings = find_meetings(search, party);
        if (meetings.count)
            add_barriers(search, party, &meetings);
        else
            party->found_before = search->parties_found;
        VEC_FREE(meetings);
    }
    names_free(&memberships);
    VEC_FREE(distinct);
    VEC_EACH (party, parties)
        VEC_FREE(party->members);
    VEC_FREE(parties);
    VEC_FREE(order);
}

bool unrecorded_waits_add(const struct alignment *alignment)
{
    struct job *job = alignment->job;
    struct search search = {alignment, .ranks = xcalloc(job->ranks.count, sizeof *search.ranks)};
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        find_silences(&search, rank_index);
    explain_silences(&search);
    const struct rank_summary *example = NULL;
    size_t waiting = 0;
    VEC_EACH (summary, job->ranks) {
        struct silent_rank *rank = &search.ranks[summary - job->ranks.items];
        VEC_EACH (barrier, rank->barriers)
            VEC_PUSH(summary->calls, *barrier);
        if (rank->barriers.count) {
            calls_sort(&summary->calls);
            example = waiting++ ? example : summary;
        }
        VEC_FREE(rank->barriers);
        VEC_FREE(rank->silences);
    }
    free(search.ranks);
    if (example)
        WARN(&job->warnings,
             "%s: %zu ranks, among them this one, idle until the last of their group is done and "
             "then go on together. The traces hold no call there, so it is counted as a barrier.",
             summary_path(example), waiting);
    return example;
}
