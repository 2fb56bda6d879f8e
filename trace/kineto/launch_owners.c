#include "trace/kineto/launch_owners.h"

#include "trace/arguments.h"
#include "trace/json/json.h"

/* An operator launches at its end, after it has checked its inputs and found memory. */
#define LAUNCH_TIME MICROSECOND

static struct owner_link link_of(const struct trace_event *event)
{
    struct owner_link link = {.start = event->start, .end = event->start + event->duration};
    struct text key, value;
    for (struct member_walk walk = walk_arguments(event); member_walk_next(&walk, &key, &value);) {
        if (text_is(key, "External id") || text_is(key, "external id"))
            link.id = json_int(value);
        else if (text_is(key, "correlation"))
            link.correlation = min64(max64(json_int(value), -1), INT64_MAX - 1) + 1;
    }
    return link;
}

void launch_owners_add_span(struct launch_owners *owners, const struct trace_event *event)
{
    struct owner_link link = link_of(event);
    link.thread = (uint32_t)names_intern(&owners->threads, event->thread);
    if (link.id > 0)
        VEC_PUSH(owners->spans, link);
    if (text_starts(event->name, "nccl:"))
        VEC_PUSH(owners->nccl_spans, link);
}

void launch_owners_add_kernel(struct launch_owners *owners, const struct trace_event *event,
                              bool is_of_nccl)
{
    struct owner_link link = link_of(event);
    /* Some releases of PyTorch repeat the correlation there. */
    if (link.id > 0 && link.correlation && link.id != link.correlation - 1)
        VEC_PUSH(owners->kernels, link);
    else if (link.correlation && is_of_nccl)
        VEC_PUSH(owners->nccl_kernels, link);
}

void launch_owners_add_launch(struct launch_owners *owners, const struct trace_event *event)
{
    VEC_PUSH(owners->launches,
             (struct owner_link){.correlation = event->correlation, event->start});
}

void launch_owners_shelve(struct launch_owners *owners, struct shelf *shelf)
{
    SHELF_ADD_KEYED(shelf, owners->spans, LIST_OF_OWNERS, start, end, id);
    SHELF_ADD_KEYED(shelf, owners->kernels, LIST_OF_OWNED, start, end, id);
    SHELF_ADD(shelf, owners->launches, LIST_OF_CONTEXT, start, start);
    SHELF_ADD(shelf, owners->nccl_spans, LIST_OF_CONTEXT, start, end);
    SHELF_ADD(shelf, owners->nccl_kernels, LIST_OF_CONTEXT, start, end);
}

static int by_id(const void *a, const void *b)
{
    const struct owner_link *left = a, *right = b;
    return left->id != right->id ? COMPARE(left->id, right->id)
           : left->correlation != right->correlation
               ? COMPARE(left->correlation, right->correlation)
               : COMPARE(left->start, right->start);
}

static int by_correlation(const void *a, const void *b)
{
    return COMPARE(((const struct owner_link *)a)->correlation,
                   ((const struct owner_link *)b)->correlation);
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct owner_link *)a)->start, ((const struct owner_link *)b)->start);
}

static size_t launches_before(const struct launch_owners *owners, int64_t correlation)
{
    return VEC_PARTITION(launch, owners->launches, launch->correlation < correlation);
}

static bool has_launch(const struct launch_owners *owners, int64_t correlation)
{
    size_t at = launches_before(owners, correlation);
    return at < owners->launches.count && owners->launches.items[at].correlation == correlation;
}

/* Spreads a span's launches over it. */
static void replace_in_span(struct launch_owners *owners, const struct owner_link *span,
                            const struct owner_link *kernels, size_t count,
                            const struct event_sink *sink)
{
    int64_t part = (span->end - span->start) / (int64_t)count;
    for (size_t i = 0; i < count; i++) {
        if (has_launch(owners, kernels[i].correlation) ||
            (i && kernels[i].correlation == kernels[i - 1].correlation))
            continue;
        sink->accept(sink->context,
                     &(struct trace_event){'X', ROLE_LAUNCH,
                                           .thread = names_get(&owners->threads, span->thread),
                                           .start = span->start + part * (int64_t)i,
                                           .duration = part - min64(part / 2, LAUNCH_TIME),
                                           .correlation = kernels[i].correlation});
    }
}

/* Pairs the kernels and the spans that lie between the same two launches, if they are as many. */
static void replace_by_order(struct launch_owners *owners, const struct event_sink *sink)
{
    const link_vec *launches = &owners->launches, *spans = &owners->nccl_spans;
    link_vec *kernels = &owners->nccl_kernels;
    VEC_KEEP(kernel, *kernels, !has_launch(owners, kernel->correlation));
    VEC_SORT(*kernels, by_correlation);
    VEC_SORT(owners->nccl_spans, by_start);
    for (size_t begin = 0, end = 0; begin < kernels->count; begin = end) {
        size_t next = launches_before(owners, kernels->items[begin].correlation);
        while (end < kernels->count &&
               launches_before(owners, kernels->items[end].correlation) == next)
            end++;
        int64_t since = next ? launches->items[next - 1].start : INT64_MIN;
        int64_t until = next < launches->count ? launches->items[next].start : INT64_MAX;
        size_t first = VEC_PARTITION(span, *spans, span->start <= since);
        size_t last = VEC_PARTITION(span, *spans, span->start <= until);
        last -= last > first && spans->items[last - 1].end >= until;
        for (size_t i = 0; last == first + end - begin && i < end - begin; i++)
            replace_in_span(owners, &spans->items[first + i], &kernels->items[begin + i], 1, sink);
    }
}

void launch_owners_replace_lost(struct launch_owners *owners, const struct event_sink *sink)
{
    VEC_SORT(owners->spans, by_id);
    VEC_SORT(owners->kernels, by_id);
    VEC_SORT(owners->launches, by_correlation);
    replace_by_order(owners, sink);
    const struct owner_link *kernels = owners->kernels.items;
    for (size_t begin = 0, end = 0; begin < owners->kernels.count; begin = end) {
        while (end < owners->kernels.count && kernels[end].id == kernels[begin].id)
            end++;
        size_t at = VEC_PARTITION(span, owners->spans, span->id < kernels[begin].id);
        if (at < owners->spans.count && owners->spans.items[at].id == kernels[begin].id)
            replace_in_span(owners, &owners->spans.items[at], kernels + begin, end - begin, sink);
    }
}

void launch_owners_free(struct launch_owners *owners)
{
    VEC_FREE(owners->spans);
    VEC_FREE(owners->kernels);
    VEC_FREE(owners->launches);
    VEC_FREE(owners->nccl_spans);
    VEC_FREE(owners->nccl_kernels);
    names_free(&owners->threads);
}
