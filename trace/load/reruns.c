#include "trace/load/reruns.h"

#include "trace/load/copies.h"
#include "trace/text/rank_word.h"

#define IS_COPY SIZE_MAX

struct window {
    struct file_origin file;
    size_t amount, source;
};
typedef VEC(struct window) window_vec;

/* The windows that one process wrote. */
struct chain {
    const struct window *first, *end;
    struct interval time;
    size_t run; /* among those that were found */
};
typedef VEC(struct chain) chain_vec;

struct rerun {
    struct interval time; /* of one rank, as the clocks of others may be far off */
    int world_size;
    size_t number; /* before sorting */
};
typedef VEC(struct rerun) rerun_vec;

static int by_rank(const struct window *left, const struct window *right)
{
    int order = COMPARE(left->file.world_size, right->file.world_size);
    return order ? order : COMPARE(left->file.rank, right->file.rank);
}

static int by_rank_and_time(const void *a, const void *b)
{
    const struct window *left = a, *right = b;
    int order = by_rank(left, right);
    order = order ? order : COMPARE(left->file.window.start, right->file.window.start);
    order = order ? order : COMPARE(left->file.window.end, right->file.window.end);
    order = order ? order : COMPARE(right->amount, left->amount);
    return order ? order : copies_compare_paths(right->file.path, left->file.path);
}

/* None if paths do not tell the files apart, as with a trace.json on each node. */
static window_vec list_windows(const struct run *run, const run_part_vec *parts)
{
    window_vec windows = {0};
    struct names paths = {0};
    int world_size = 0;
    VEC_EACH (source, run->sources)
        names_intern(&paths, text_of(source->path));
    VEC_EACH (part, *parts) {
        struct window window = {part->file, part->amount,
                                names_find(&paths, text_of(part->file.path))};
        window.file.rank = part->file.rank < 0 ? rank_in_name(part->file.path) : part->file.rank;
        /* A reader may have read another file in place of a source. */
        if (names_count(&paths) == run->sources.count && window.source != NO_SUCH_NAME &&
            window.file.rank >= 0 && window.file.window.start <= window.file.window.end)
            VEC_PUSH(windows, window);
        world_size = (int)max64(world_size, part->file.world_size);
    }
    VEC_EACH (window, windows)
        window->file.world_size = window->file.world_size ? window->file.world_size : world_size;
    VEC_SORT(windows, by_rank_and_time);
    names_free(&paths);
    return windows;
}

/* These differ in their bytes or names, as when one was saved again by another tool. */
static void drop_copies(window_vec *windows, size_t *run_of_source, string_vec *copies)
{
    size_t kept = 0;
    VEC_EACH (window, *windows) {
        const struct window *last = kept ? &windows->items[kept - 1] : NULL;
        if (last && by_rank(last, window) == 0 && last->source != window->source &&
            last->file.origin.process == window->file.origin.process &&
            last->file.window.start == window->file.window.start &&
            last->file.window.end == window->file.window.end) {
            copies_add(copies, window->file.path, last->file.path);
            run_of_source[window->source] = IS_COPY;
        } else {
            windows->items[kept++] = *window;
        }
    }
    windows->count = kept;
    /* A file may hold other ranks too. */
    VEC_EACH (window, *windows)
        run_of_source[window->source] = 0;
}

static chain_vec make_chains(const window_vec *windows)
{
    chain_vec chains = {0};
    VEC_EACH (window, *windows) {
        if (window == windows->items || by_rank(window - 1, window) != 0 ||
            origin_is_rerun(&window[-1].file, &window->file))
            VEC_PUSH(chains, (struct chain){window, .time = window->file.window});
        VEC_LAST(chains).end = window + 1;
        VEC_LAST(chains).time.end = max64(VEC_LAST(chains).time.end, window->file.window.end);
    }
    return chains;
}

static size_t count_of_rank(const struct chain *first, const struct chain *end)
{
    const struct chain *at = first;
    while (at < end && by_rank(first->first, at->first) == 0)
        at++;
    return at - first;
}

static double distance(struct interval a, struct interval b)
{
    return (double)max64(a.start, b.start) - (double)min64(a.end, b.end);
}

static size_t nearest(const rerun_vec *reruns, struct interval time)
{
    size_t later = VEC_PARTITION(rerun, *reruns, rerun->time.start < time.start);
    return later == reruns->count || (later && distance(reruns->items[later - 1].time, time) <=
                                                   distance(reruns->items[later].time, time))
               ? later - 1
               : later;
}

/* For the chains of one world size. The rank with the most has one in each run. */
static void assign_chains(struct chain *first, const struct chain *end, rerun_vec *reruns)
{
    const struct chain *fullest = first;
    size_t most = 0, earlier = reruns->count;
    for (size_t i = 0, count; first + i < end; i += count) {
        if ((count = count_of_rank(first + i, end)) > most) {
            most = count;
            fullest = first + i;
        }
    }
    for (size_t i = 0; i < most; i++)
        VEC_PUSH(*reruns,
                 (struct rerun){fullest[i].time, first->first->file.world_size, earlier + i});
    const rerun_vec own = {reruns->items + earlier, .count = most};
    for (size_t count; first < end; first += count) {
        count = count_of_rank(first, end);
        for (size_t i = 0; i < count; i++)
            first[i].run = earlier + (count == most ? i : nearest(&own, first[i].time));
    }
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct rerun *)a)->time.start, ((const struct rerun *)b)->time.start);
}

/* Oldest first. None if two share their time, so that neither is the newer. */
static rerun_vec find_reruns(chain_vec *chains)
{
    rerun_vec reruns = {0};
    for (size_t first = 0, end = 0; first < chains->count; first = end) {
        while (end < chains->count && chains->items[end].first->file.world_size ==
                                          chains->items[first].first->file.world_size)
            end++;
        assign_chains(chains->items + first, chains->items + end, &reruns);
    }
    VEC_SORT(reruns, by_start);
    for (size_t i = 1; i < reruns.count; i++)
        if (reruns.items[i].time.start < reruns.items[i - 1].time.end)
            reruns.count = 0;
    return reruns;
}

/* `run_of_source` counts back from the newest, which also gets the files that tell no run. */
static void replace_run(run_vec *runs, size_t index, const rerun_vec *reruns,
                        const size_t *run_of_source)
{
    struct run whole = runs->items[index];
    size_t count = reruns->count > 1 ? reruns->count : 1;
    VEC_RESERVE(*runs, runs->count + count);
    struct run *parts = runs->items + index;
    memmove(parts + count, parts + 1, (runs->count - index - 1) * sizeof *parts);
    runs->count += count - 1;
    for (size_t i = 0; i < count; i++) {
        parts[i] = whole;
        parts[i].sources = (source_vec){0};
        parts[i].name = count > 1 ? xformat("%s.%zu", whole.name, i + 1) : xstrdup(whole.name);
        parts[i].started = count > 1 ? reruns->items[i].time.start : UNKNOWN;
        parts[i].world_size = count > 1 ? reruns->items[i].world_size : 0;
    }
    VEC_EACH (source, whole.sources) {
        size_t age = run_of_source[source - whole.sources.items];
        if (age == IS_COPY)
            trace_source_free(source);
        else
            VEC_PUSH(parts[count - 1 - age].sources, *source);
    }
    VEC_FREE(whole.sources);
    free(whole.name);
}

bool reruns_separate(run_vec *runs, size_t index, const run_part_vec *parts, string_vec *copies)
{
    window_vec windows = list_windows(&runs->items[index], parts);
    size_t *run_of_source = xcalloc(runs->items[index].sources.count, sizeof *run_of_source);
    size_t listed = windows.count;
    drop_copies(&windows, run_of_source, copies);
    chain_vec chains = make_chains(&windows);
    rerun_vec reruns = find_reruns(&chains);
    if (reruns.count > 1) {
        size_t *ages = xcalloc(reruns.count, sizeof *ages);
        VEC_EACH (rerun, reruns)
            ages[rerun->number] = &VEC_LAST(reruns) - rerun;
        VEC_EACH (chain, chains)
            for (const struct window *window = chain->first; window < chain->end; window++)
                run_of_source[window->source] = ages[chain->run];
        free(ages);
    }
    bool has_changed = reruns.count > 1 || windows.count < listed;
    if (has_changed)
        replace_run(runs, index, &reruns, run_of_source);
    VEC_FREE(reruns);
    VEC_FREE(chains);
    VEC_FREE(windows);
    free(run_of_source);
    return has_changed;
}
