#include "merger/clocks.h"

#include "base/names.h"
#include "merger/clock_fit.h"

#define UNTIED (-1)
#define CLEAR_WAIT_FACTOR 4 /* times longer than the partner's call */
#define MIN_IMPOSSIBLE 3
#define COMMONLY_IMPOSSIBLE 10 /* one pair in so many */
#define MAX_SEND_RECV_GAP (3600 * SECOND)

/* A rank's place in a communicator, and the communicator's collectives. */
struct membership {
    const struct communicator *comm;
    size_t number; /* of the communicator */
    size_t member; /* the rank's index in it */
    const struct collective *collectives;
    size_t collective_count;
};
typedef VEC(struct membership) membership_vec;

struct fitting {
    struct job *job;
    const struct matching *matching;
    struct rank_clock *clocks;
    int64_t *precision;          /* by rank index; see struct clock_fit */
    membership_vec *memberships; /* by rank index */
    int_vec tied; /* the rank indices tied to the current reference, in the order of tying */
    size_t comm_count;
    bool *is_doubted; /* by communicator: its members do not seem to end together */
    int64_vec hubs;   /* whose probes have been used */
};

const char *clock_source_name(enum clock_source source)
{
    static const char *const names[] = {CLOCK_SOURCES(AS_NAME)};
    return names[source];
}

static void find_memberships(struct fitting *fitting, const struct matching *matching)
{
    const struct collective *all = matching->collectives.items;
    size_t count = matching->collectives.count;
    for (size_t begin = 0, end = 0; begin < count; begin = end, fitting->comm_count++) {
        while (end < count && all[end].comm == all[begin].comm)
            end++;
        for (size_t member = 0; member < collective_size(&all[begin]); member++)
            VEC_PUSH(fitting->memberships[collective_rank_index(&all[begin], member)],
                     (struct membership){all[begin].comm, fitting->comm_count, member, all + begin,
                                         end - begin});
    }
}

/* Capped at a year, since a larger error means nothing and would overflow in sums. */
static int64_t add_errors(int64_t a, int64_t b)
{
    return min64(min64(a, MAX_DURATION) + min64(b, MAX_DURATION), MAX_DURATION);
}

static void tie(struct fitting *fitting, int rank_index, int parent, struct clock_fit fit,
                enum clock_source source)
{
    const struct rank_clock *above = &fitting->clocks[parent];
    fitting->clocks[rank_index] =
        (struct rank_clock){fit.map, add_errors(fit.uncertainty, above->uncertainty), source,
                            .reference = above->reference};
    fitting->precision[rank_index] = add_errors(fit.precision, fitting->precision[parent]);
    VEC_PUSH(fitting->tied, rank_index);
}

static int64_t hub_of(const struct rank_summary *summary)
{
    return summary->probes.count ? VEC_LAST(summary->probes).hub : 0;
}

static struct clock_fit fit_to_hub(const struct rank_summary *summary)
{
    size_t first = summary->probes.count;
    while (first && summary->probes.items[first - 1].hub == hub_of(summary))
        first--;
    return clock_fit_probes(summary->probes.items + first, summary->probes.count - first,
                            summary->window);
}

/* Composes three maps: the rank's clock to the probe hub's, that to the parent's, and that to the
 * common clock. */
static struct clock_fit chain_over_hub(const struct rank_summary *summary,
                                       const struct clock_fit *parent,
                                       const clock_map *parent_to_common)
{
    struct clock_fit own = fit_to_hub(summary), chained = {0};
    int64_vec times = {0};
    VEC_EACH (knot, own.map)
        VEC_PUSH(times, knot->time);
    if (parent->map.count > 1 || parent_to_common->count > 1) {
        VEC_PUSH(times, summary->window.start);
        VEC_PUSH(times, summary->window.end);
        VEC_EACH (knot, parent->map)
            VEC_PUSH(times, clock_to_local(&own.map, knot->time - knot->offset));
        sort64(times.items, times.count);
    }
    VEC_EACH (time, times) {
        int64_t at_parent = clock_to_local(&parent->map, clock_to_common(&own.map, *time));
        if (time == times.items || *time > time[-1])
            VEC_PUSH(chained.map,
                     (struct knot){*time, *time - clock_to_common(parent_to_common, at_parent)});
    }
    chained.uncertainty = add_errors(own.uncertainty, parent->uncertainty);
    VEC_FREE(times);
    VEC_FREE(own.map);
    return chained;
}

static void tie_by_probes(struct fitting *fitting, int parent)
{
    const struct rank_summary *ranks = fitting->job->ranks.items;
    int64_t hub = hub_of(&ranks[parent]);
    VEC_EACH (used, fitting->hubs)
        hub = *used == hub ? 0 : hub;
    if (hub == 0)
        return;
    VEC_PUSH(fitting->hubs, hub);
    struct clock_fit parent_fit = fit_to_hub(&ranks[parent]);
    for (int rank_index = 0; rank_index < (int)fitting->job->ranks.count; rank_index++) {
        if (fitting->clocks[rank_index].reference != UNTIED || hub_of(&ranks[rank_index]) != hub)
            continue;
        struct clock_fit fit =
            chain_over_hub(&ranks[rank_index], &parent_fit, &fitting->clocks[parent].map);
        bool exact = fit.uncertainty + fitting->clocks[parent].uncertainty == 0;
        tie(fitting, rank_index, parent, fit, exact ? CLOCK_SHARED : CLOCK_PROBES);
    }
    VEC_FREE(parent_fit.map);
}

enum sample_kind {
    ENDS_TOGETHER,
    ENDS_OF_KERNELS, /* which are known to be collectives only by their names */
    ONLY_BOUNDS,     /* non-blocking calls, kernels that may not synchronise, send/recv pairs */
};

static bool provides(const struct collective *collective, enum sample_kind kind)
{
    if (kind == ONLY_BOUNDS)
        return collective->synchronises || collective->op == OP_UNKNOWN ||
               collective->op == OP_SEND_RECV;
    return collective->ends_together &&
           (kind == ENDS_OF_KERNELS || !comm_is_by_kernels_alone(collective->comm));
}

static void sample_comm(const struct membership *own, const struct membership *parent,
                        const clock_map *parent_map, enum sample_kind kind, end_sample_vec *samples)
{
    for (size_t i = 0; i < own->collective_count; i++) {
        const struct collective *collective = &own->collectives[i];
        if (!provides(collective, kind))
            continue;
        const struct call *call = collective->calls[own->member];
        int64_t start = clock_to_common(parent_map, call_posted(collective->calls[parent->member]));
        int64_t end = clock_to_common(parent_map, collective->calls[parent->member]->end);
        struct end_sample sample = {call->end, call->end - end, call_posted(call) - end,
                                    call->end - start, .bytes = collective->bytes};
        /* A send can end long before its receive starts, so a pair bounds one side only. */
        if (call->flags & CALL_SENDS)
            sample.high += MAX_SEND_RECV_GAP;
        else if (call->flags & CALL_RECEIVES)
            sample.low -= MAX_SEND_RECV_GAP;
        int64_t ours = call->end - call_posted(call), theirs = end - start;
        sample.only_bounds = call->op == OP_SEND_RECV &&
                             max64(ours, theirs) / CLEAR_WAIT_FACTOR < min64(ours, theirs);
        sample.is_on_host = !own->comm->members.items->group->on_device;
        sample.is_loose = collective->op == OP_ALLTOALL;
        VEC_PUSH(*samples, sample);
    }
}

/* Before its first call ends a rank may only have waited, and is compared with nobody. */
static struct interval compared_time(const struct rank_summary *summary)
{
    const call_vec *calls = summary->calls.count ? &summary->calls : &summary->p2p;
    int64_t start = calls->items->end;
    start = summary->p2p.count ? min64(start, summary->p2p.items->end) : start;
    return (struct interval){max64(summary->window.start, start), summary->window.end};
}

static void tie_by_ends(struct fitting *fitting, int rank_index, int parent, enum sample_kind kind)
{
    end_sample_vec samples = {0};
    const membership_vec *others = &fitting->memberships[parent];
    size_t at = 0; /* both lists are in the order of the communicators */
    VEC_EACH (own, fitting->memberships[rank_index]) {
        while (at < others->count && others->items[at].number < own->number)
            at++;
        if (at < others->count && others->items[at].comm == own->comm &&
            (kind == ONLY_BOUNDS || !fitting->is_doubted[own->number]))
            sample_comm(own, &others->items[at], &fitting->clocks[parent].map, kind, &samples);
    }
    if (samples.count)
        tie(fitting, rank_index, parent,
            clock_fit_ends(&samples, kind != ONLY_BOUNDS,
                           compared_time(&fitting->job->ranks.items[rank_index])),
            CLOCK_COLLECTIVES);
    VEC_FREE(samples);
}

static size_t count_samples(const struct membership *membership, enum sample_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < membership->collective_count; i++)
        count += provides(&membership->collectives[i], kind);
    return count;
}

/* The samples that a communicator must offer, best tier first. A path over several good
 * communicators is preferred to one poor communicator. */
static const struct {
    enum sample_kind kind;
    unsigned at_least;
    bool takes_doubted;
} tiers[] = {{ENDS_TOGETHER, 8, false},
             {ENDS_TOGETHER, 3, false},
             {ENDS_OF_KERNELS, 3, false},
             {ONLY_BOUNDS, 1, false},
             {ONLY_BOUNDS, 1, true}};

/* `tried` has a bit for each tier, by communicator. */
static void tie_comm_members(struct fitting *fitting, int parent, size_t tier, unsigned *tried)
{
    enum sample_kind kind = tiers[tier].kind;
    VEC_EACH (membership, fitting->memberships[parent]) {
        unsigned *comm_tried = &tried[membership->number];
        bool first_try = !(*comm_tried & 1U << tier);
        *comm_tried |= 1U << tier;
        if (!first_try || fitting->is_doubted[membership->number] != tiers[tier].takes_doubted ||
            count_samples(membership, kind) < tiers[tier].at_least)
            continue;
        VEC_EACH (member, membership->comm->members) {
            if (fitting->clocks[member->rank_index].reference != UNTIED)
                continue;
            tie_by_ends(fitting, member->rank_index, parent, kind);
            tie_by_probes(fitting, member->rank_index);
        }
    }
}

static void tie_all_reachable(struct fitting *fitting, int root, unsigned *tried)
{
    fitting->clocks[root] = (struct rank_clock){.source = CLOCK_REFERENCE, .reference = root};
    fitting->tied.count = 0;
    VEC_PUSH(fitting->tied, root);
    tie_by_probes(fitting, root);
    size_t next[COUNT_OF(tiers)] = {0};
    for (size_t tier = 0; tier < COUNT_OF(tiers);) {
        if (next[tier] == fitting->tied.count) {
            tier++;
            continue;
        }
        tie_comm_members(fitting, fitting->tied.items[next[tier]++], tier, tried);
        tier = 0;
    }
}

/* Ranks on one host share a clock, and then an estimate only adds noise. Host names repeat across
 * containers and old traces have none, so the clock is shared only where the estimate agrees. */
static void share_clock(struct fitting *fitting, int rank_index, int leader)
{
    struct rank_clock *clock = &fitting->clocks[rank_index];
    const struct rank_clock *shared = &fitting->clocks[leader];
    const struct rank_summary *summary = &fitting->job->ranks.items[rank_index];
    if (rank_index == leader || clock->source != CLOCK_COLLECTIVES ||
        clock->reference != shared->reference)
        return;
    int64_t distance = 0;
    for (int i = 0; i <= 4; i++) {
        int64_t time =
            summary->window.start + (summary->window.end - summary->window.start) / 4 * i;
        distance = max64(distance, abs64(clock_to_common(&clock->map, time) -
                                         clock_to_common(&shared->map, time)));
    }
    if (distance > fitting->precision[rank_index] + fitting->precision[leader])
        return;
    clock->map.count = 0;
    VEC_EACH (knot, shared->map)
        VEC_PUSH(clock->map, *knot);
    clock->uncertainty = add_errors(clock->uncertainty, distance);
    clock->source = CLOCK_SAME_HOST;
    if (summary->host)
        clock->if_other_host = max64(clock->uncertainty - clock_likely_error(shared), 0);
}

static void share_clocks_within_hosts(struct fitting *fitting)
{
    struct names hosts = {0};
    int *leaders = xcalloc(fitting->job->ranks.count, sizeof *leaders);
    for (int rank_index = 0; rank_index < (int)fitting->job->ranks.count; rank_index++) {
        const char *host = fitting->job->ranks.items[rank_index].host;
        size_t known = names_count(&hosts), index = names_intern(&hosts, text_of(host ? host : ""));
        if (index == known)
            leaders[index] = rank_index;
        share_clock(fitting, rank_index, leaders[index]);
    }
    names_free(&hosts);
    free(leaders);
}

static void warn_of_uncertain_clocks(struct fitting *fitting)
{
    struct job *job = fitting->job;
    /* A communicator's offsets are all relative to its leader, so an ambiguous reference makes
     * every rank ambiguous. */
    int64_t about_reference = fitting->matching->ambiguity[0];
    for (size_t rank_index = 1; rank_index < job->ranks.count; rank_index++) {
        struct rank_clock *clock = &fitting->clocks[rank_index];
        const struct rank_summary *summary = &job->ranks.items[rank_index];
        int64_t ambiguity = max64(fitting->matching->ambiguity[rank_index], about_reference);
        if (clock->reference != 0) {
            clock->source = CLOCK_NONE;
            if (job_provides(job, LACKS_CALL_TIMES))
                continue;
            const struct rank_summary *first = job->ranks.items;
            bool are_apart = summary->window.start > first->window.end ||
                             summary->window.end < first->window.start;
            WARN(
                &job->warnings,
                "%s: no probe and no synchronising collective ties rank %d's clock to rank %d's.%s",
                summary_path(summary), summary->rank, first->rank,
                are_apart ? " The two share no time, and may be from different runs." : "");
        } else if (ambiguity && clock->source >= CLOCK_COLLECTIVES) {
            clock->uncertainty = add_errors(clock->uncertainty, ambiguity);
            WARN(&job->warnings,
                 "%s: rank %d's collectives match its peers' just as well with its clock %s away.",
                 summary_path(summary), summary->rank, format_duration(ambiguity).text);
        }
    }
}

static void tie_all(struct fitting *fitting)
{
    size_t count = fitting->job->ranks.count;
    unsigned *tried = xcalloc(fitting->comm_count, sizeof *tried);
    fitting->clocks = xcalloc(count, sizeof(struct rank_clock));
    fitting->hubs.count = 0;
    fitting->precision = xcalloc(count, sizeof *fitting->precision);
    for (size_t rank_index = 0; rank_index < count; rank_index++)
        fitting->clocks[rank_index].reference = UNTIED;
    for (size_t rank_index = 0; rank_index < count; rank_index++)
        if (fitting->clocks[rank_index].reference == UNTIED)
            tie_all_reachable(fitting, (int)rank_index, tried);
    free(tried);
}

/* Whether one member would have left before the other entered. */
static bool is_impossible(const struct rank_clock *clocks, const struct collective *collective,
                          size_t leaves, size_t enters)
{
    const struct rank_clock *first = &clocks[collective_rank_index(collective, leaves)],
                            *second = &clocks[collective_rank_index(collective, enters)];
    return first->reference == second->reference &&
           clock_to_common(&second->map, call_posted(collective->calls[enters])) -
                   clock_to_common(&first->map, collective->calls[leaves]->end) >
               add_errors(first->uncertainty, second->uncertainty);
}

static void doubt_shared_comms(struct fitting *fitting, const struct communicator *channel)
{
    const membership_vec *others = &fitting->memberships[channel->members.items[1].rank_index];
    VEC_EACH (own, fitting->memberships[channel->members.items[0].rank_index]) {
        size_t at = VEC_PARTITION(other, *others, other->number < own->number);
        fitting->is_doubted[own->number] |=
            !own->comm->is_channel && at < others->count && others->items[at].comm == own->comm;
    }
}

/* Counts the receives that end before their sends start, in channels where that is common. Doubts
 * the communicators that hold both ends of those. */
static size_t check_channels(struct fitting *fitting, const struct matching *p2p)
{
    size_t total = 0, pairs = 0, impossible = 0;
    VEC_EACH (pair, p2p->collectives) {
        pairs++;
        impossible += is_impossible(fitting->clocks, pair, !pair->comm->sender, pair->comm->sender);
        if (pair < &VEC_LAST(p2p->collectives) && pair[1].comm == pair->comm)
            continue;
        if (impossible >= MIN_IMPOSSIBLE && impossible * COMMONLY_IMPOSSIBLE >= pairs) {
            total += impossible;
            doubt_shared_comms(fitting, pair->comm);
        }
        pairs = impossible = 0;
    }
    return total;
}

static size_t count_impossible_collectives(const struct fitting *fitting)
{
    size_t count = 0;
    VEC_EACH (collective, fitting->matching->collectives) {
        bool any = false;
        for (size_t i = 1; collective->synchronises && i < collective_size(collective); i++)
            any |= is_impossible(fitting->clocks, collective, 0, i) ||
                   is_impossible(fitting->clocks, collective, i, 0);
        count += any;
    }
    return count;
}

/* Some members can leave a collective steadily later than the rest, which looks like an offset.
 * Sends and receives give that away. The clocks are then fitted without it, if that fits better. */
static void refit_if_contradicted(struct fitting *fitting, const struct matching *p2p)
{
    size_t before = check_channels(fitting, p2p), count = fitting->job->ranks.count;
    if (before == 0)
        return;
    struct fitting first = *fitting;
    tie_all(fitting);
    bool is_better = check_channels(fitting, p2p) < before / 2 &&
                     count_impossible_collectives(fitting) <= count_impossible_collectives(&first);
    clocks_free(is_better ? first.clocks : fitting->clocks, count);
    free(is_better ? first.precision : fitting->precision);
    if (!is_better) {
        fitting->clocks = first.clocks;
        fitting->precision = first.precision;
    }
}

struct rank_clock *clocks_fit(struct job *job, const struct matching *matching,
                              const struct matching *p2p)
{
    size_t count = job->ranks.count;
    struct fitting fitting = {
        .job = job, .matching = matching, .memberships = xcalloc(count, sizeof(membership_vec))};
    find_memberships(&fitting, matching);
    find_memberships(&fitting, p2p);
    fitting.is_doubted = xcalloc(fitting.comm_count, sizeof *fitting.is_doubted);
    tie_all(&fitting);
    refit_if_contradicted(&fitting, p2p);
    share_clocks_within_hosts(&fitting);
    warn_of_uncertain_clocks(&fitting);

    for (size_t rank_index = 0; rank_index < count; rank_index++)
        VEC_FREE(fitting.memberships[rank_index]);
    free(fitting.memberships);
    free(fitting.precision);
    free(fitting.is_doubted);
    VEC_FREE(fitting.tied);
    VEC_FREE(fitting.hubs);
    return fitting.clocks;
}

void clocks_free(struct rank_clock *clocks, size_t count)
{
    for (size_t rank_index = 0; clocks && rank_index < count; rank_index++)
        VEC_FREE(clocks[rank_index].map);
    free(clocks);
}
