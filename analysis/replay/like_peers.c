#include "analysis/replay/like_peers.h"

#include <math.h>

#include "base/select.h"

#define FARTHEST_BASELINE 3 /* steps */
#define WHOLE_STEP SIZE_MAX

/* A rank with no peers is compared with its own steps nearby. */
static baseline_vec find_own_baselines(const struct replay_window *window, int rank_index,
                                       size_t step)
{
    baseline_vec baselines = {0};
    for (size_t near = step > FARTHEST_BASELINE ? step - FARTHEST_BASELINE : 0;
         near < window->count && near <= step + FARTHEST_BASELINE; near++)
        if (step_set_is_comparable(window->set, rank_index, window->first + near))
            VEC_PUSH(baselines, (struct baseline){&window->cost_tables[rank_index], near});
    return baselines;
}

/* The peers that are comparable in that step. If none is, those of the nearest step. */
static baseline_vec find_baselines(const struct replay_window *window, const int_vec *peers,
                                   size_t step)
{
    baseline_vec baselines = {0};
    for (size_t tried = 0; baselines.count == 0 && tried <= 2 * FARTHEST_BASELINE; tried++) {
        size_t near = tried % 2 ? step + (tried + 1) / 2 : step - tried / 2;
        VEC_EACH (peer, *peers)
            if (near < window->count &&
                step_set_is_comparable(window->set, *peer, window->first + near))
                VEC_PUSH(baselines, (struct baseline){&window->cost_tables[*peer], near});
    }
    return baselines;
}

static bool are_alike(const struct baseline *a, const struct baseline *b)
{
    return cost_table_steps_are_alike(a->table, a->step, b->table, b->step);
}

/* `place` counts the step's segments, or is WHOLE_STEP. */
ALWAYS_INLINE struct segments part_of(const struct baseline *baseline, size_t place)
{
    struct segments all = cost_table_segments(baseline->table, baseline->step);
    return place == WHOLE_STEP ? all : (struct segments){all.first + place, all.first + place + 1};
}

ALWAYS_INLINE int64_t total_of(const struct baseline *baseline, size_t place, enum cost_kind kind)
{
    return cost_table_total(baseline->table, part_of(baseline, place), kind);
}

void usual_costs_free(struct usual_costs *usual)
{
    VEC_FREE(usual->baselines);
    VEC_FREE(usual->medians);
}

/* Takes over the baselines. The medians are kept if they are of the same ones. */
static void use_baselines(struct usual_costs *usual, baseline_vec baselines, bool by_segment,
                          size_t parts)
{
    if (usual->by_segment != by_segment || usual->baselines.count != baselines.count ||
        memcmp(usual->baselines.items, baselines.items,
               baselines.count * sizeof *baselines.items) != 0)
        usual->medians.count = 0;
    free(usual->baselines.items);
    usual->baselines = baselines;
    usual->by_segment = by_segment;
    VEC_RESERVE(usual->medians, COST_KIND_COUNT * parts);
    while (usual->medians.count < COST_KIND_COUNT * parts)
        usual->medians.items[usual->medians.count++] = UNKNOWN;
}

static int64_t median_of(const baseline_vec *baselines, size_t place, enum cost_kind kind)
{
    int64_t totals[PEER_SAMPLE_SIZE];
    _Static_assert(2 * FARTHEST_BASELINE < PEER_SAMPLE_SIZE, "a rank's own steps fit too");
    for (size_t i = 0; i < baselines->count; i++)
        totals[i] = total_of(&baselines->items[i], place, kind);
    return select_median(totals, baselines->count);
}

static void shorten_kind(struct cost_editor *editor, const struct baseline *own,
                         struct usual_costs *usual, enum cost_kind kind, double ratio)
{
    size_t parts = usual->medians.count / COST_KIND_COUNT;
    /* How much longer than this rank the peers have taken so far in the step. It carries over,
     * since a rank that waits does early what a late one does later. */
    int64_t credit = 0;
    for (size_t part = 0; part < parts; part++) {
        size_t place = usual->by_segment ? part : WHOLE_STEP;
        int64_t total = total_of(own, place, kind),
                *median = &usual->medians.items[kind * parts + part];
        if (*median == UNKNOWN)
            *median = median_of(&usual->baselines, place, kind);
        int64_t allowed =
            (int64_t)fmin(ratio * (double)*median + (double)credit, (double)MAX_DURATION);
        credit = max64(allowed - total, 0);
        if (total > allowed)
            cost_editor_limit(editor, part_of(own, place), kind, allowed);
    }
}

void like_peers_shorten(struct replay_window *window, const struct like_peers *like, size_t step,
                        double work_ratio, struct usual_costs *usual)
{
    const struct baseline own = {&window->cost_tables[like->rank_index], step};
    baseline_vec baselines = like->peers->count
                                 ? find_baselines(window, like->peers, step)
                                 : find_own_baselines(window, like->rank_index, step);
    if (baselines.count == 0)
        return;
    bool by_segment = false;
    VEC_EACH (baseline, baselines)
        by_segment = by_segment || (like->by_segment && are_alike(baseline, &own));
    VEC_KEEP(baseline, baselines, !by_segment || are_alike(baseline, &own));
    struct segments all = part_of(&own, WHOLE_STEP);
    use_baselines(usual, baselines, by_segment, by_segment ? all.end - all.first : 1);
    struct cost_editor editor = {&window->graph, own.table, .in_every_case = like->in_every_case};
    for (enum cost_kind kind = 0; kind < COST_KIND_COUNT; kind++)
        if (like->kinds >> kind & 1 && cost_table_total(own.table, all, kind) != 0)
            shorten_kind(&editor, &own, usual, kind, kind == COST_WORK ? work_ratio : 1);
    cost_editor_free(&editor);
}

static bool starts_with_window(const struct replay_window *window, int rank_index)
{
    return step_span_is_present(step_table_span(window->set->table, rank_index, window->first));
}

void like_peers_align_start(struct replay_window *window, const struct like_peers *like)
{
    struct rank_tasks *tasks = &window->ranks[like->rank_index];
    int64_vec starts = {0};
    VEC_EACH (peer, *like->peers)
        if (starts_with_window(window, *peer))
            VEC_PUSH(starts, window->ranks[*peer].span.start);
    if (starts.count && starts_with_window(window, like->rank_index)) {
        int64_t lateness = tasks->span.start - select_median(starts.items, starts.count);
        VEC_PUSH(tasks->cuts, (struct cut){length_of(tasks->origin), max64(lateness, 0)});
    }
    VEC_FREE(starts);
}

static void share_part(struct replay_window *window, const baseline_vec *members,
                       const double *ratios, size_t place)
{
    double mean = 0;
    VEC_EACH (member, *members)
        mean += (double)total_of(member, place, COST_WORK) / (double)members->count;
    VEC_EACH (member, *members) {
        struct cost_editor editor = {&window->graph, member->table, .in_every_case = true};
        double own = (double)total_of(member, place, COST_WORK);
        if (own > 0)
            cost_editor_scale(&editor, part_of(member, place), COST_WORK,
                              ratios[member - members->items] * mean / own);
    }
}

void like_peers_share_work(struct replay_window *window, const int_vec *ranks, size_t step,
                           const double *ratios)
{
    baseline_vec members = {0};
    double *kept = xcalloc(ranks->count, sizeof *kept);
    bool by_segment = true;
    VEC_EACH (rank_index, *ranks) {
        if (!step_set_is_comparable(window->set, *rank_index, window->first + step))
            continue;
        kept[members.count] = ratios[rank_index - ranks->items];
        VEC_PUSH(members, (struct baseline){&window->cost_tables[*rank_index], step});
        by_segment &= are_alike(members.items, &VEC_LAST(members));
    }
    struct segments all = members.count ? part_of(members.items, WHOLE_STEP) : (struct segments){0};
    for (size_t place = 0; place < (by_segment ? all.end - all.first : 1); place++)
        share_part(window, &members, kept, by_segment ? place : WHOLE_STEP);
    VEC_FREE(members);
    free(kept);
}
