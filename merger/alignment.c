#include "merger/alignment.h"

#include "base/tasks/parallel.h"
#include "merger/keep_last.h"
#include "merger/p2p.h"
#include "merger/start_up.h"
#include "merger/unrecorded_waits.h"

/* GPU timestamps are interpolated, and can be this far from the host's clock. */
#define TIMESTAMP_SLACK (100 * MICROSECOND)
/* A thread that polls can be kept off its core this long. */
#define ROUGH_SLACK (50 * MILLISECOND)
/* Within one group, kernels mostly end closer together than this, even across hosts. */
#define MAX_KERNEL_SPREAD (2 * MILLISECOND)
/* The years 2010 to 2100. Other times count from a boot or from the start of the trace. */
#define EARLIEST_DATE (INT64_C(1262304000) * SECOND)
#define LATEST_DATE (INT64_C(4102444800) * SECOND)

static void move_time(const clock_map *map, int64_t *time)
{
    if (*time != UNKNOWN)
        *time = clock_to_common(map, *time);
}

static int64_t to_common(const void *map, int64_t time)
{
    return clock_to_common(map, time);
}

static void move_final_state(struct rank_summary *summary, const clock_map *map)
{
    final_state_move_times(&summary->final, to_common, map);
    VEC_EACH (group, summary->groups)
        move_time(map, &group->last_entry);
}

/* Whether the members' times can be compared, and none left before the last had entered. */
static bool is_plausible(const struct alignment *alignment, const struct collective *collective)
{
    size_t last = collective_last_member(collective);
    const struct rank_clock *last_clock =
        &alignment->clocks[collective_rank_index(collective, last)];
    for (size_t member = 0; member < collective_size(collective); member++) {
        const struct rank_clock *clock =
            &alignment->clocks[collective_rank_index(collective, member)];
        int64_t too_early = collective->calls[last]->start - collective->calls[member]->end;
        bool rough =
            (collective->calls[last]->flags | collective->calls[member]->flags) & CALL_ROUGH;
        if (clock->reference != last_clock->reference ||
            (collective->synchronises && too_early > clock->uncertainty + last_clock->uncertainty +
                                                         (rough ? ROUGH_SLACK : TIMESTAMP_SLACK)))
            return false;
    }
    return true;
}

/* Any member's clock may be the one that was stepped. A monotonic clock is never stepped. */
static void mark_members_damaged(struct job *job, const struct collective *collective)
{
    for (size_t member = 0;
         !job_provides(job, HAS_MONOTONIC_CLOCK) && member < collective_size(collective);
         member++) {
        struct rank_summary *summary = &job->ranks.items[collective_rank_index(collective, member)];
        summary->integrity = integrity_worse(summary->integrity, FILE_DAMAGED);
    }
}

/* If the reference clock jumps, the common clock does too. That stretches a step of every rank. */
static void warn_of_clock_jumps(struct alignment *alignment)
{
    struct job *job = alignment->job;
    size_t count = 0, first = 0;
    for (size_t rank_index = job->ranks.count;
         !job_provides(job, HAS_MONOTONIC_CLOCK) && rank_index--;) {
        const struct rank_clock *clock = &alignment->clocks[rank_index];
        if (clock_jump(&clock->map) > ROUGH_SLACK) {
            count++;
            first = rank_index;
        }
    }
    if (count == 0)
        return;
    struct rank_summary *summary = &job->ranks.items[2 * count >= job->ranks.count ? 0 : first];
    WARN(&job->warnings, "%s: rank %d's clock jumps by %s against %s in mid-run.",
         summary_path(summary), summary->rank,
         format_duration(clock_jump(&alignment->clocks[first].map)).text,
         summary == job->ranks.items ? "its peers'" : "the lowest rank's");
    summary->integrity = integrity_worse(
        summary->integrity, summary == job->ranks.items ? FILE_LACKS_STEPS : FILE_DAMAGED);
}

static void keep_plausible(struct alignment *alignment)
{
    struct matching *matching = &alignment->matching;
    size_t kept = 0, dropped = 0;
    VEC_EACH (collective, matching->collectives) {
        if (!is_plausible(alignment, collective)) {
            /* Kernels known only by name need not wait for each other. The analysis says so. */
            if (!comm_is_by_kernels_alone(collective->comm)) {
                mark_members_damaged(alignment->job, collective);
                dropped += alignment_owns(
                    alignment, collective->calls[collective_last_member(collective)]->start);
            }
            free(collective->calls);
            continue;
        }
        matching->collectives.items[kept++] = *collective;
    }
    if (dropped)
        WARN(&alignment->job->warnings,
             "Left out %zu collective%s whose times cannot be reconciled across ranks: a clock "
             "is unknown or was stepped, or the files are from different runs.",
             dropped, plural(dropped));
    matching->collectives.count = kept;
}

/* Detects sibling groups that were inferred to be one. No set of clocks can line up both their ends
 * and the ends of the groups that connect them. */
static void check_inferred_comms(struct alignment *alignment)
{
    struct matching *matching = &alignment->matching;
    int64_t *balance = xcalloc(matching->comms.count, sizeof *balance);
    VEC_EACH (collective, matching->collectives)
        if (collective->comm->inferred && collective->ends_together &&
            !comm_is_by_kernels_alone(collective->comm) &&
            collective->comm->members.items->group->on_device)
            balance[collective->comm - matching->comms.items] +=
                collective_end_spread(collective) > MAX_KERNEL_SPREAD ? 1 : -1;
    bool has_mixed_groups = false;
    VEC_EACH (comm, matching->comms) {
        has_mixed_groups |= balance[comm - matching->comms.items] > 0;
        comm->guessed |= balance[comm - matching->comms.items] > 0;
    }
    if (has_mixed_groups)
        WARN(&alignment->job->warnings,
             "%s and its peers do not list their process groups' members, and the ranks do not "
             "behave as one group; the clock offsets and their bounds may be wrong.",
             summary_path(alignment->job->ranks.items));
    free(balance);
}

static void match_on_common_clock(struct alignment *alignment)
{
    int64_t uncertainty = 0;
    for (size_t rank_index = 0; rank_index < alignment->job->ranks.count; rank_index++)
        uncertainty =
            max64(uncertainty, min64(alignment->clocks[rank_index].uncertainty, MAX_DURATION));
    matching_free(&alignment->matching);
    matching_find(&alignment->matching, alignment->job, 2 * uncertainty + TIMESTAMP_SLACK);
}

/* A kernel does not name its group. Before the clocks are fitted, two groups in lockstep look like
 * one group with offset clocks. On the common clock they can be told apart. */
static void match_kernels_again(struct alignment *alignment)
{
    bool has_kernels = false;
    VEC_EACH (comm, alignment->matching.comms)
        has_kernels |= comm_is_by_kernels_alone(comm);
    if (has_kernels)
        match_on_common_clock(alignment);
}

/* Where a stall hid a member's end, takes the latest end of its peers. */
static void tighten_ends(const struct alignment *alignment, const struct matching *matching)
{
    VEC_EACH (collective, matching->collectives) {
        int64_t known_end = INT64_MIN;
        for (size_t member = 0; member < collective_size(collective); member++)
            if (!(collective->calls[member]->flags & CALL_END_IS_BOUND))
                known_end = max64(known_end, collective->calls[member]->end);
        for (size_t member = 0; member < collective_size(collective); member++) {
            const struct call *call = collective->calls[member];
            if (!(call->flags & CALL_END_IS_BOUND) || known_end <= call->start)
                continue;
            struct rank_summary *summary =
                &alignment->job->ranks.items[collective_rank_index(collective, member)];
            call_vec *calls = call->op == OP_SEND_RECV ? &summary->p2p : &summary->calls;
            calls->items[call - calls->items].end = known_end;
        }
    }
}

static void index_matching(struct alignment *alignment, const struct matching *matching)
{
    VEC_EACH (collective, matching->collectives) {
        for (size_t member = 0; member < collective_size(collective); member++) {
            int rank_index = collective_rank_index(collective, member);
            const struct rank_summary *summary = &alignment->job->ranks.items[rank_index];
            alignment->matched[rank_index][summary_index_of(summary, collective->calls[member])] =
                collective;
        }
    }
}

static void index_matches(struct alignment *alignment)
{
    VEC_EACH (summary, alignment->job->ranks) {
        const struct collective ***row = &alignment->matched[summary - alignment->job->ranks.items];
        free(*row);
        *row = xcalloc(summary->calls.count + summary->p2p.count, sizeof(void *));
    }
    index_matching(alignment, &alignment->matching);
    index_matching(alignment, &alignment->p2p);
}

/* A member with no call in a window is not seen there, but its peers' calls lack it all the same.
 */
static void drop_ragged(struct alignment *alignment)
{
    struct matching *matching = &alignment->matching;
    VEC_EACH (collective, matching->collectives) {
        if (collective->comm->incomplete && !collective->comm->inferred &&
            alignment->job->missing_ranks.count == 0) {
            free(collective->calls);
            collective->calls = NULL;
        }
    }
    VEC_KEEP(collective, matching->collectives, collective->calls);
}

static void finish_matches(struct alignment *alignment)
{
    struct job *job = alignment->job;
    tighten_ends(alignment, &alignment->matching);
    check_inferred_comms(alignment);
    if (alignment->part)
        drop_ragged(alignment);
    else
        warn_of_clock_jumps(alignment);
    keep_plausible(alignment);
    p2p_find(&alignment->p2p, job, alignment->clocks);
    tighten_ends(alignment, &alignment->p2p);
    index_matches(alignment);
    alignment->start_up_end =
        alignment_has_start(alignment) ? start_up_find_end(alignment) : UNKNOWN;
}

static void move_rank(void *context, size_t rank_index)
{
    const struct alignment *alignment = context;
    struct rank_summary *summary = &alignment->job->ranks.items[rank_index];
    summary_move_times(summary, to_common, &alignment->clocks[rank_index].map);
    if (job_provides(alignment->job, HAS_OPEN_CALLS))
        move_final_state(summary, &alignment->clocks[rank_index].map);
}

static void move_to_common_clock(struct alignment *alignment)
{
    struct job *job = alignment->job;
    parallel_for(job->threads, job->ranks.count, move_rank, alignment);
    alignment->window = NO_INTERVAL;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        if (alignment->clocks[rank_index].reference == 0)
            alignment->window =
                interval_hull(alignment->window, job->ranks.items[rank_index].window);
}

void alignment_make(struct alignment *alignment, struct job *job)
{
    *alignment = (struct alignment){job, .matched = xcalloc(job->ranks.count, sizeof(void *))};
    p2p_settle_open(job);
    matching_find(&alignment->matching, job, UNKNOWN);
    p2p_find(&alignment->p2p, job, NULL);
    alignment->clocks = clocks_fit(job, &alignment->matching, &alignment->p2p);
    matching_free(&alignment->p2p);
    move_to_common_clock(alignment);
    match_kernels_again(alignment);
    finish_matches(alignment);
}

void alignment_of_clocks(struct alignment *alignment, struct job *job, struct rank_clock *clocks)
{
    *alignment = (struct alignment){
        job, .clocks = clocks, xcalloc(job->ranks.count, sizeof(void *)), .start_up_end = UNKNOWN};
    move_to_common_clock(alignment);
    warn_of_clock_jumps(alignment);
}

void alignment_of_window(struct alignment *alignment, const struct alignment *run,
                         const struct window *window)
{
    *alignment = (struct alignment){run->job, .clocks = run->clocks,
                                    xcalloc(run->job->ranks.count, sizeof(void *)), run->window,
                                    .part = window};
    match_on_common_clock(alignment);
    finish_matches(alignment);
}

void alignment_move_series(const struct alignment *alignment, size_t rank_index,
                           struct rank_summary *summary)
{
    const clock_map *map = &alignment->clocks[rank_index].map;
    struct interval window = summary->window;
    if (map->count > 1 || (map->count && map->items->offset))
        summary_move_times(summary, to_common, map);
    summary->window = window;
}

void alignment_add_unrecorded_waits(struct alignment *alignment)
{
    if (!unrecorded_waits_add(alignment))
        return;
    size_t warnings = alignment->job->warnings.count;
    matching_free(&alignment->p2p);
    match_on_common_clock(alignment);
    finish_matches(alignment);
    string_vec_cut(&alignment->job->warnings, warnings); /* they have all been given */
}

void alignment_keep_last(struct alignment *alignment)
{
    keep_last(alignment);
    index_matches(alignment);
}

void alignment_free(struct alignment *alignment)
{
    for (size_t rank_index = 0; rank_index < alignment->job->ranks.count; rank_index++)
        free(alignment->matched[rank_index]);
    free(alignment->matched);
    if (!alignment->part)
        clocks_free(alignment->clocks, alignment->job->ranks.count);
    matching_free(&alignment->matching);
    matching_free(&alignment->p2p);
}

int64_t alignment_wall_time(const struct alignment *alignment, int64_t common_time)
{
    for (size_t rank_index = 0; common_time != UNKNOWN && rank_index < alignment->job->ranks.count;
         rank_index++) {
        const struct rank_clock *clock = &alignment->clocks[rank_index];
        int64_t time = clock->reference == 0 ? clock_to_local(&clock->map, common_time) : UNKNOWN;
        if (time >= EARLIEST_DATE && time < LATEST_DATE)
            return time;
    }
    return UNKNOWN;
}
