#include "analysis/replay/what_if.h"

#include "base/sort.h"

static struct lapse *lapse_of(const struct graph *graph, const struct expense *expense)
{
    return expense->of_node ? &graph->nodes.items[expense->index].length
                            : &graph->edges.items[expense->index].delay;
}

static int by_segment_and_index(const void *a, const void *b)
{
    const struct expense *left = a, *right = b;
    return left->segment != right->segment ? COMPARE(left->segment, right->segment)
                                           : COMPARE(left->index, right->index);
}

struct segments {
    size_t first, end;
};

static void add_up(struct ledger *ledger, const struct graph *graph, struct segments segments)
{
    const struct program *program = ledger->program;
    memset(ledger->totals + segments.first, 0,
           (segments.end - segments.first) * sizeof *ledger->totals);
    size_t at = VEC_PARTITION(expense, program->expenses, expense->segment < segments.first);
    for (; at < program->expenses.count && program->expenses.items[at].segment < segments.end;
         at++) {
        const struct expense *expense = &program->expenses.items[at];
        int64_t *total = &ledger->totals[expense->segment][expense->pool];
        *total = min64(*total + min64(max64(lapse_of(graph, expense)->measured, 0), MAX_DURATION),
                       MAX_DURATION);
    }
}

struct ledger ledger_make(const struct graph *graph, struct program *program)
{
    size_t count = VEC_LAST(program->first_segments);
    struct ledger ledger = {program, .totals = xcalloc(count, sizeof *ledger.totals)};
    VEC_SORT_INLINE(program->expenses, by_segment_and_index);
    add_up(&ledger, graph, (struct segments){0, count});
    return ledger;
}

static struct segments segments_of(const struct ledger *ledger, size_t step)
{
    const size_t *firsts = ledger->program->first_segments.items;
    return (struct segments){firsts[step], firsts[step + 1]};
}

static int64_t total_in(const struct ledger *ledger, struct segments segments, enum pool pool)
{
    int64_t total = 0;
    for (size_t segment = segments.first; segment < segments.end; segment++)
        total = min64(total + ledger->totals[segment][pool], MAX_DURATION);
    return total;
}

int64_t ledger_host_time(const struct ledger *ledger, size_t step)
{
    return total_in(ledger, segments_of(ledger, step), POOL_HOST);
}

struct mending {
    struct graph *graph;
    const struct ledger *ledger;
    bool in_any_case;
    VEC(struct lapse *) lapses;
    int64_vec values;
};

/* The level to which the longest of the values must be cut, so that they add up to `target`. */
static int64_t level_for(int64_vec *values, int64_t target)
{
    sort64(values->items, values->count);
    for (size_t i = 0; i < values->count; i++) {
        int64_t level = target / (int64_t)(values->count - i);
        if (values->items[i] > level)
            return level;
        target -= values->items[i];
    }
    return INT64_MAX;
}

/* Slow work is slow throughout, but a pause is in one place: the longest gaps go first. */
static void shorten(struct mending *mending, struct segments segments, enum pool pool,
                    int64_t total, int64_t target)
{
    const struct program *program = mending->ledger->program;
    mending->lapses.count = mending->values.count = 0;
    size_t at = VEC_PARTITION(expense, program->expenses, expense->segment < segments.first);
    for (; at < program->expenses.count && program->expenses.items[at].segment < segments.end;
         at++) {
        struct lapse *lapse = lapse_of(mending->graph, &program->expenses.items[at]);
        if (program->expenses.items[at].pool == pool && lapse->measured > 0) {
            VEC_PUSH(mending->lapses, lapse);
            VEC_PUSH(mending->values, lapse->measured);
        }
    }
    int64_t level = level_for(&mending->values, target);
    VEC_EACH (each, mending->lapses) {
        struct lapse *lapse = *each;
        graph_remember(mending->graph, lapse);
        lapse->repaired = pool == POOL_WORK || pool == POOL_COPIES
                              ? (int64_t)((double)lapse->measured * (double)target / (double)total)
                              : min64(lapse->measured, level);
        if (mending->in_any_case)
            lapse->measured = lapse->repaired;
    }
}

void ledger_limit_host_time(struct ledger *ledger, struct graph *graph, size_t step, int64_t most)
{
    struct mending mending = {graph, ledger, .in_any_case = true};
    struct segments segments = segments_of(ledger, step);
    int64_t total = total_in(ledger, segments, POOL_HOST);
    if (total > most) {
        shorten(&mending, segments, POOL_HOST, total, max64(most, 0));
        add_up(ledger, graph, segments);
        ledger->is_limited = true;
    }
    VEC_FREE(mending.lapses);
    VEC_FREE(mending.values);
}

void ledger_refresh(struct ledger *ledger, const struct graph *graph)
{
    if (ledger->is_limited)
        add_up(ledger, graph, (struct segments){0, VEC_LAST(ledger->program->first_segments)});
    ledger->is_limited = false;
}

/* `place` is SIZE_MAX for the whole period. */
static struct segments part_of(const struct ledger *ledger, size_t step, size_t place)
{
    struct segments all = segments_of(ledger, step);
    return place == SIZE_MAX ? all : (struct segments){all.first + place, all.first + place + 1};
}

/* `credit` is how much longer than this rank the peers have taken so far. A rank that is waiting
 * does early what a late one does later. Returns the time saved. */
static int64_t mend(struct mending *mending, const model_vec *models, size_t step, size_t place,
                    enum pool pool, int64_t *credit)
{
    struct segments own = part_of(mending->ledger, step, place);
    mending->values.count = 0;
    VEC_EACH (model, *models)
        VEC_PUSH(mending->values,
                 total_in(model->ledger, part_of(model->ledger, model->step, place), pool));
    int64_t allowed =
        min64(median64(mending->values.items, mending->values.count) + *credit, MAX_DURATION);
    int64_t total = total_in(mending->ledger, own, pool);
    *credit = max64(allowed - total, 0);
    if (total > allowed)
        shorten(mending, own, pool, total, allowed);
    return max64(total - allowed, 0);
}

int64_t repair_step(struct graph *graph, const struct ledger *ledger, size_t step,
                    const model_vec *models, bool by_segment, bool in_any_case)
{
    struct mending mending = {graph, ledger, .in_any_case = in_any_case};
    struct segments own = segments_of(ledger, step);
    model_vec alike = {0};
    VEC_EACH (model, *models) {
        struct segments theirs = segments_of(model->ledger, model->step);
        if (by_segment && theirs.end - theirs.first == own.end - own.first &&
            model->ledger->program->signatures.items[model->step] ==
                ledger->program->signatures.items[step])
            VEC_PUSH(alike, *model);
    }
    int64_t saved[POOL_COUNT] = {0};
    for (enum pool pool = 0; models->count && pool < POOL_COUNT; pool++) {
        int64_t credit = 0;
        if (alike.count == 0)
            saved[pool] = mend(&mending, models, step, SIZE_MAX, pool, &credit);
        for (size_t place = 0; alike.count && place < own.end - own.first; place++)
            saved[pool] += mend(&mending, &alike, step, place, pool, &credit);
    }
    VEC_FREE(alike);
    VEC_FREE(mending.lapses);
    VEC_FREE(mending.values);
    return saved[POOL_HOST];
}

void repair_start(struct graph *graph, const struct ledger *ledgers, int rank_index,
                  const int_vec *peers)
{
    const struct program *program = ledgers[rank_index].program;
    int64_vec starts = {0};
    VEC_EACH (peer, *peers)
        VEC_PUSH(starts, ledgers[*peer].program->span.start);
    graph_remember(graph, &graph->nodes.items[program->origin].length);
    if (starts.count)
        graph->nodes.items[program->origin].length.repaired =
            min64(median64(starts.items, starts.count) - program->span.start, 0);
    VEC_FREE(starts);
}
