#include "trace/nsight/rank_numbers.h"

#include "trace/nsight/export_ranks.h"
#include "trace/text/rank_word.h"

#define GUESSES_SHOWN 3

struct member {
    struct rank_summary *summary;
    size_t host;    /* in the order in which the files name them */
    size_t period;  /* equal for those that may have run together, on any host */
    size_t capture; /* equal for those that ran together on a host */
    int64_t place;  /* among those */
};
typedef VEC(struct member) member_vec;

static member_vec members_of(const summary_vec *ranks, bool only_unknown)
{
    member_vec members = {0};
    struct names hosts = {0};
    VEC_EACH (summary, *ranks)
        if (summary->rank < 0 || !only_unknown)
            VEC_PUSH(
                members,
                (struct member){summary, .host = names_intern(
                                             &hosts, text_of(summary->host ? summary->host : ""))});
    names_free(&hosts);
    return members;
}

static int by_rank_and_start(const void *a, const void *b)
{
    const struct rank_summary *left = ((const struct member *)a)->summary,
                              *right = ((const struct member *)b)->summary;
    return left->rank != right->rank ? COMPARE(left->rank, right->rank)
                                     : COMPARE(left->window.start, right->window.start);
}

static bool are_copies(const struct member *a, const struct member *b)
{
    return a->host == b->host && a->summary->origin.process == b->summary->origin.process &&
           a->summary->window.start == b->summary->window.start;
}

static bool may_be_together(const struct member *a, const struct member *b)
{
    struct interval first = a->summary->window, second = b->summary->window;
    return max64(first.start, second.start) - (a->host == b->host ? 0 : CLOCK_TOLERANCE) <
           min64(first.end, second.end);
}

/* Two processes may be one rank in turn, in two runs, but not at once. */
static bool claims_conflict(const summary_vec *ranks)
{
    member_vec members = members_of(ranks, false);
    bool conflict = false;
    VEC_SORT(members, by_rank_and_start);
    for (size_t i = 1; i < members.count; i++) {
        const struct member *member = &members.items[i];
        const struct rank_summary *own = member->summary, *before = member[-1].summary;
        if (before->rank < 0 || !may_be_together(member - 1, member))
            continue;
        conflict |= own->rank == before->rank && !are_copies(member - 1, member);
        conflict |= own->world_size && before->world_size &&
                    own->world_size != before->world_size &&
                    (export_part_of(own).evidence == RANK_FROM_NCCL ||
                     export_part_of(before).evidence == RANK_FROM_NCCL);
    }
    VEC_FREE(members);
    return conflict;
}

static bool is_alone_in_file(const summary_vec *ranks, const struct rank_summary *summary)
{
    const char *path = summary_path(summary);
    return (summary == ranks->items || strcmp(summary_path(summary - 1), path) != 0) &&
           (summary == &VEC_LAST(*ranks) || strcmp(summary_path(summary + 1), path) != 0);
}

static void take_from_names(summary_vec *ranks, string_vec *warnings)
{
    member_vec named = members_of(ranks, true);
    VEC_EACH (member, named)
        if (is_alone_in_file(ranks, member->summary))
            member->summary->rank = rank_in_name(summary_path(member->summary));
    VEC_KEEP(member, named, member->summary->rank >= 0);
    if (named.count && claims_conflict(ranks))
        VEC_EACH (member, named)
            member->summary->rank = -1;
    else if (named.count)
        WARN(warnings, "%s: the export names no rank; took %d from the file's name%s.",
             summary_path(named.items->summary), named.items->summary->rank,
             named.count > 1 ? ", and likewise for the others" : "");
    VEC_FREE(named);
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct member *)a)->summary->window.start,
                   ((const struct member *)b)->summary->window.start);
}

static void find_periods(member_vec *members)
{
    VEC_SORT(*members, by_start);
    int64_t end = INT64_MIN;
    size_t period = 0;
    VEC_EACH (member, *members) {
        member->period = period += member->summary->window.start - CLOCK_TOLERANCE > end;
        end = max64(end, member->summary->window.end);
    }
}

static int by_host_and_start(const void *a, const void *b)
{
    const struct member *left = a, *right = b;
    return left->period != right->period ? COMPARE(left->period, right->period)
           : left->host != right->host
               ? COMPARE(left->host, right->host)
               : COMPARE(left->summary->window.start, right->summary->window.start);
}

static int by_capture_and_device(const void *a, const void *b)
{
    const struct member *left = a, *right = b;
    return left->capture != right->capture ? COMPARE(left->capture, right->capture)
           : left->summary->gpu.device != right->summary->gpu.device
               ? COMPARE(left->summary->gpu.device, right->summary->gpu.device)
               : COMPARE(left->summary, right->summary);
}

/* Hosts follow each other. Each window or run on a host counts from the same place. */
static void place_by_device(member_vec *members)
{
    find_periods(members);
    VEC_SORT(*members, by_host_and_start);
    int64_t end = INT64_MIN, first = 0, next = 0;
    for (size_t i = 0, capture = 0; i < members->count; i++) {
        struct member *member = &members->items[i];
        const struct rank_summary *summary = member->summary;
        bool is_new =
            i && (member->host != member[-1].host || member->period != member[-1].period ||
                  (summary->host && summary->window.start >= end &&
                   strcmp(summary_path(summary), summary_path(member[-1].summary)) != 0));
        member->capture = capture += is_new;
        end = is_new ? summary->window.end : max64(end, summary->window.end);
    }
    VEC_SORT(*members, by_capture_and_device);
    struct names processes = {0};
    VEC_EACH (member, *members) {
        if (member > members->items && member->capture != member[-1].capture) {
            if (member->period != member[-1].period)
                first = next = 0;
            first = member->host == member[-1].host ? first : next;
            names_free(&processes);
        }
        /* A copy of a file has the same processes, so it gets the same places. */
        const uint64_t key[] = {member->summary->origin.process,
                                (uint64_t)member->summary->window.start};
        member->place =
            first + (int64_t)names_intern(&processes, (struct text){(const char *)key, sizeof key});
        next = max64(next, member->place + 1);
    }
    names_free(&processes);
}

/* Gives out the lowest numbers that no file claims. */
static void guess_the_rest(summary_vec *ranks)
{
    member_vec members = members_of(ranks, true);
    bool *is_taken = xcalloc(2 * ranks->count, sizeof *is_taken);
    int_vec unclaimed = {0};
    VEC_EACH (summary, *ranks)
        if (summary->rank >= 0 && (size_t)summary->rank < 2 * ranks->count)
            is_taken[summary->rank] = true;
    for (size_t rank = 0; rank < 2 * ranks->count; rank++)
        if (!is_taken[rank])
            VEC_PUSH(unclaimed, (int)rank);
    place_by_device(&members);
    VEC_EACH (member, members) {
        union export_part part = export_part_of(member->summary);
        part.evidence = RANK_OF_NODE;
        member->summary->sources.items->process = part.number;
        member->summary->rank =
            (size_t)member->place < unclaimed.count ? unclaimed.items[member->place] : -1;
    }
    free(is_taken);
    VEC_FREE(unclaimed);
    VEC_FREE(members);
}

static void warn_of_guesses(const summary_vec *ranks, string_vec *warnings)
{
    member_vec members = members_of(ranks, false);
    byte_vec list = {0};
    VEC_KEEP(member, members, export_part_of(member->summary).evidence == RANK_OF_NODE);
    VEC_SORT(members, by_rank_and_start);
    for (size_t i = 0; i < members.count && i < GUESSES_SHOWN; i++) {
        const struct rank_summary *summary = members.items[i].summary;
        char *item = xformat("%srank %d is process %d on GPU %d%s%s", i ? ", " : "", summary->rank,
                             (int)export_part_of(summary).pid, (int)summary->gpu.device,
                             summary->host ? " of " : "", summary->host ? summary->host : "");
        bytes_add(&list, text_of(item));
        free(item);
    }
    if (members.count)
        WARN(warnings, "%s: the ranks are a guess, by host and GPU: %.*s%s.",
             summary_path(members.items->summary), (int)list.count, list.items,
             members.count > GUESSES_SHOWN ? ", and so on" : "");
    VEC_FREE(list);
    VEC_FREE(members);
}

struct communicator {
    int last_rank, last_index;
};

/* A capture that begins in mid-run misses the calls that tell a rank's index in a communicator.
 * PyTorch orders a group's members by rank, which serves if none can be missing. */
static void index_communicators(const summary_vec *ranks)
{
    member_vec members = members_of(ranks, false);
    struct names names = {0};
    VEC(struct communicator) communicators = {0};
    int64_t world_size = 0, present = 0;
    VEC_SORT(members, by_rank_and_start);
    VEC_EACH (member, members) {
        world_size =
            max64(world_size, max64(member->summary->world_size, member->summary->rank + 1));
        present += member == members.items || member->summary->rank != member[-1].summary->rank;
    }
    for (size_t i = 0; i < members.count && present == world_size; i++) {
        const struct rank_summary *summary = members.items[i].summary;
        VEC_EACH (group, summary->groups) {
            size_t index = names_intern(&names, text_of(group->name));
            if (index >= communicators.count)
                VEC_PUSH(communicators, (struct communicator){-1, -1});
            struct communicator *communicator = &communicators.items[index];
            communicator->last_index += communicator->last_rank != summary->rank;
            communicator->last_rank = summary->rank;
            if (group->own_index < 0)
                group->own_index = communicator->last_index;
        }
    }
    names_free(&names);
    VEC_FREE(communicators);
    VEC_FREE(members);
}

void rank_numbers_settle(summary_vec *ranks, string_vec *warnings)
{
    /* As when every process inherits the rank of a batch script. */
    bool conflict = claims_conflict(ranks);
    for (size_t i = 0; conflict && i < ranks->count; i++) {
        union export_part part = export_part_of(&ranks->items[i]);
        part.evidence = RANK_UNKNOWN;
        ranks->items[i].sources.items->process = part.number;
        ranks->items[i].rank = -1;
        ranks->items[i].world_size = 0;
    }
    take_from_names(ranks, warnings);
    guess_the_rest(ranks);
    warn_of_guesses(ranks, warnings);
    index_communicators(ranks);
}
