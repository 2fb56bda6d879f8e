/* Summarizes each profiler trace whole, and again by stretches, and names the series that differ.
 *
 *     DDPTRACE_WINDOW_KB=64 stretch_check report|merge FILE...
 *
 * prints, for each: the number of pieces, and those names. */
#include <math.h>
#include <stdio.h>

#include "trace/reader.h"

extern const struct reader profiler_reader;

struct result {
    summary_vec ranks;
    string_vec warnings;
    struct rank_summary joined;
    size_t pieces;
};

static void take_piece(void *context, const struct rank_summary *summary,
                       struct rank_summary *piece)
{
    struct result *result = context;
    (void)summary;
    series_move(&result->joined, piece);
    result->pieces++;
}

static struct rank_summary *summarize(struct result *result, char *path, struct summary_needs needs)
{
    struct error error;
    if (!profiler_reader.summarize(&(struct trace_source){.path = path}, &needs, &result->ranks,
                                   &result->warnings, &error)) {
        say("%s", error.text);
        exit(1);
    }
    struct rank_summary *summary = result->ranks.items;
    take_piece(result, summary, summary);
    series_move(summary, &result->joined);
    series_sort(summary);
    return summary;
}

static bool same_group(const struct group *a, const struct group *b)
{
    return strcmp(a->name, b->name) == 0 && a->size == b->size &&
           a->members.count == b->members.count;
}

/* Both summaries' totals of a name in a segment, the second's negative. */
struct balance {
    struct names keys;
    VEC(struct name_total) sums;
};

static int64_vec cuts_of(const struct rank_summary *summary)
{
    int64_vec cuts = {0};
    VEC_EACH (step, summary->steps) {
        VEC_PUSH(cuts, step->start);
        VEC_PUSH(cuts, step->end);
    }
    VEC_EACH (call, summary->calls)
        if (summary->steps.count == 0)
            VEC_PUSH(cuts, call->issued);
    sort64(cuts.items, cuts.count);
    return cuts;
}

static void add_totals(struct balance *balance, const struct rank_summary *summary, int sign)
{
    int64_vec cuts = cuts_of(summary);
    VEC_EACH (total, summary->activity.totals) {
        struct text name = names_get(&summary->activity.names, total->name);
        const uint64_t key[] = {VEC_PARTITION(cut, cuts, *cut <= total->time), text_hash(name, 0)};
        size_t index = names_intern(&balance->keys, (struct text){(const char *)key, sizeof key});
        if (index == balance->sums.count)
            VEC_PUSH(balance->sums, (struct name_total){0});
        struct name_total *sum = &balance->sums.items[index];
        sum->duration += sign * total->duration;
        sum->log_size += sign * total->log_size;
        sum->count += (uint32_t)sign * total->count;
        sum->sized += (uint32_t)sign * total->sized;
    }
    VEC_FREE(cuts);
}

static bool same_totals(const struct rank_summary *a, const struct rank_summary *b)
{
    struct balance balance = {0};
    add_totals(&balance, a, 1);
    add_totals(&balance, b, -1);
    bool same = true;
    VEC_EACH (sum, balance.sums)
        same &= !sum->duration && !sum->count && !sum->sized && fabs(sum->log_size) < 1e-3;
    names_free(&balance.keys);
    VEC_FREE(balance.sums);
    return same;
}

/* Within it, `x` and `y` are the two sides' items. */
#define CHECK_LISTS(name, first, second, ...)                                                      \
    do {                                                                                           \
        bool same = (first).count == (second).count;                                               \
        for (size_t i = 0; same && i < (first).count; i++) {                                       \
            __auto_type x = &(first).items[i];                                                     \
            __auto_type y = &(second).items[i];                                                    \
            same = __VA_ARGS__;                                                                    \
        }                                                                                          \
        note(name, same);                                                                          \
    } while (0)
#define CHECK(list, ...) CHECK_LISTS(#list, a->list, b->list, __VA_ARGS__)
#define SAME(field) (x->field == y->field)
#define SAME_TIMES (SAME(start) && SAME(end))

static void note(const char *name, bool same)
{
    if (!same)
        printf(" %s", name);
}

static void compare_calls(const char *name, const struct rank_summary *a, const call_vec *first,
                          const struct rank_summary *b, const call_vec *second)
{
    CHECK_LISTS(name, *first, *second,
                SAME_TIMES && SAME(issued) && SAME(bytes) && SAME(sequence) && SAME(step) &&
                    SAME(peer) && SAME(op) && SAME(flags) &&
                    same_group(&a->groups.items[x->group], &b->groups.items[y->group]));
}

static void compare_sets(const char *name, const interval_set *first, const interval_set *second)
{
    CHECK_LISTS(name, *first, *second, SAME_TIMES);
}

static void compare(const struct rank_summary *a, const struct rank_summary *b)
{
    note("window", a->window.start == b->window.start && a->window.end == b->window.end);
    note("integrity", a->integrity == b->integrity);
    note("groups", a->groups.count == b->groups.count);
    compare_calls("calls", a, &a->calls, b, &b->calls);
    compare_calls("p2p", a, &a->p2p, b, &b->p2p);
    CHECK(steps, SAME_TIMES && SAME(number));
    CHECK(activity.work, SAME_TIMES && SAME(issued) && SAME(is_copy));
    CHECK(stacks.frames, SAME(caller) && SAME(file) && SAME(function) && SAME(line));
    CHECK(stacks.samples, SAME_TIMES && SAME(frame));
    compare_sets("compute", &a->compute, &b->compute);
    compare_sets("unexplained", &a->unexplained, &b->unexplained);
    compare_sets("copies", &a->activity.copies, &b->activity.copies);
    compare_sets("input", &a->activity.input, &b->activity.input);
    compare_sets("gc", &a->activity.garbage_collection, &b->activity.garbage_collection);
    compare_sets("device_waits", &a->activity.device_waits, &b->activity.device_waits);
    note("totals", same_totals(a, b));
}

int main(int argc, char **argv)
{
    for (int file = 2; file < argc; file++) {
        bool merges = strcmp(argv[1], "merge") == 0;
        struct summary_needs needs = {.skips_causes = merges, .is_literal = merges};
        struct result results[2] = {0};
        const struct rank_summary *whole = summarize(&results[0], argv[file], needs);
        needs.pieces = &(struct piece_sink){take_piece, &results[1]};
        const struct rank_summary *joined = summarize(&results[1], argv[file], needs);
        printf("%zu", results[1].pieces);
        compare(whole, joined);
        CHECK_LISTS("warnings", results[0].warnings, results[1].warnings, strcmp(*x, *y) == 0);
        putchar('\n');
        for (size_t side = 0; side < COUNT_OF(results); side++) {
            summaries_free(&results[side].ranks);
            string_vec_free(&results[side].warnings);
        }
    }
    return 0;
}
