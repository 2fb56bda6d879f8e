#include "trace/host_spans.h"

#include "base/sort.h"

/* What a span's name says of it. */
enum trait {
    IS_OPERATOR = 1 << TOTAL_OPERATOR,
    IS_INPUT = 1 << TOTAL_INPUT,
    IS_GC = 1 << TOTAL_GC,
    IS_SYNC = 1 << TOTAL_SYNC,
    IS_WAITING = 1 << TOTAL_KIND_COUNT,
    IS_PAUSE = IS_WAITING << 1,
    IS_LABEL = IS_WAITING << 2,
};

struct open_span {
    int64_t start, end, self, off_cpu;
    uint32_t name;
    float log_size;
    unsigned traits;
};

struct summing {
    struct activity *activity;
    struct name_totals *totals;
    const int64_t *off_cpu;
    const unsigned *traits; /* by name + 1, which wraps to 0 for WAITING */
};

/* A label may have the name of a pause. */
void host_spans_note_role(struct host_spans *spans, uint32_t name, enum event_role role)
{
    while (spans->roles.count <= name)
        VEC_PUSH(spans->roles, ROLE_NONE);
    if (spans->roles.items[name] != ROLE_PAUSE)
        spans->roles.items[name] = role;
}

static unsigned *list_traits(const struct host_spans *spans, const struct activity *activity)
{
    size_t count = names_count(&activity->names);
    unsigned *traits = xcalloc(count + 1, sizeof *traits);
    traits[0] = IS_WAITING;
    for (uint32_t name = 0; name < count; name++) {
        enum event_role role = name < spans->roles.count ? spans->roles.items[name] : ROLE_NONE;
        traits[name + 1] = 1U << activity_kind(activity, name) |
                           (role == ROLE_PAUSE ? IS_PAUSE : 0) |
                           (role == ROLE_LABEL ? IS_LABEL : 0);
    }
    return traits;
}

ALWAYS_INLINE void close_span(const struct summing *summing, const struct open_span *span)
{
    struct activity *activity = summing->activity;
    if (span->traits & (IS_SYNC | IS_WAITING))
        return;
    /* With a GPU the thread sleeps by design, while others run the backward pass. */
    int64_t off_cpu =
        activity->granularity == GRANULARITY_PHASES ? min64(span->off_cpu, span->self) : 0;
    if (off_cpu > 0)
        name_totals_add_event(
            summing->totals,
            activity_intern(activity, TOTAL_OFF_CPU, activity_name(activity, span->name)), 0,
            span->start, off_cpu);
    name_totals_add_event(summing->totals, span->name, span->log_size, span->start,
                          max64(span->self - max64(off_cpu, 0), 0));
}

ALWAYS_INLINE void close_until(const struct summing *summing, span_stack *stack, int64_t time)
{
    while (stack->count && VEC_LAST(*stack).end <= time)
        close_span(summing, &stack->items[--stack->count]);
}

/* Named after the outermost operator, which is the one that the user's code called. */
static void add_synchronisation(const struct summing *summing, const struct host_span *call,
                                const span_stack *around)
{
    struct activity *activity = summing->activity;
    uint32_t name = call->name;
    VEC_EACH (open, *around) {
        if (!(open->traits & IS_OPERATOR))
            continue;
        struct text outer = activity_name(activity, open->name);
        struct text inner = activity_name(activity, call->name);
        char *both =
            xformat("%.*s (%.*s)", (int)outer.length, outer.bytes, (int)inner.length, inner.bytes);
        name = activity_intern(activity, TOTAL_SYNC, text_of(both));
        free(both);
        break;
    }
    name_totals_add_event(summing->totals, name, 0, call->start, call->end - call->start);
}

/* A label takes time only from another label. What lies inside it takes time from it, and from
 * what the labels lie in. */
ALWAYS_INLINE void take_from_outer(span_stack *stack, const struct host_span *span, unsigned traits)
{
    bool is_label = traits & IS_LABEL;
    for (size_t i = stack->count; i--;) {
        struct open_span *outer = &stack->items[i];
        bool in_label = outer->traits & IS_LABEL;
        int64_t inside = max64(min64(span->end, outer->end) - span->start, 0);
        if (in_label ? i + 1 == stack->count : !is_label) {
            outer->self -= inside;
            outer->off_cpu -= traits & IS_GC ? 0 : inside;
        }
        if (!in_label || is_label)
            return;
    }
}

/* Whatever the data loader or the garbage collector calls counts as their time. */
ALWAYS_INLINE bool absorbs(unsigned outer, unsigned inner)
{
    return outer & (IS_SYNC | IS_WAITING | IS_GC) || (outer & IS_INPUT && !(inner & IS_GC)) ||
           (outer & IS_PAUSE && !(inner & (IS_WAITING | IS_PAUSE)));
}

ALWAYS_INLINE void take_span(const struct summing *summing, span_stack *stack,
                             const struct host_span *span)
{
    close_until(summing, stack, span->start);
    unsigned traits = summing->traits[(uint32_t)(span->name + 1)];
    unsigned outer = stack->count ? VEC_LAST(*stack).traits : 0;
    if (traits & IS_SYNC && !(outer & IS_SYNC))
        add_synchronisation(summing, span, stack);
    if (absorbs(outer, traits))
        return;
    take_from_outer(stack, span, traits);
    struct open_span *open = VEC_ADD(*stack);
    open->start = span->start;
    open->end = span->end;
    open->self = span->end - span->start;
    open->off_cpu = span->off_cpu_plus_1 ? summing->off_cpu[span->off_cpu_plus_1 - 1] : 0;
    open->name = span->name;
    open->log_size = span->log_size;
    open->traits = traits;
}

static inline int outermost_first(const void *a, const void *b)
{
    const struct host_span *left = *(const struct host_span *const *)a,
                           *right = *(const struct host_span *const *)b;
    return left->start != right->start ? (left->start < right->start ? -1 : 1)
           : left->end != right->end   ? COMPARE(right->end, left->end)
                                       : COMPARE(left->name, right->name);
}

/* Returns the stretch's own spans by track, and sets where each track's end. */
static const struct host_span **part_by_track(const struct host_spans *spans,
                                              const struct stretch *stretch, size_t *ends)
{
    const struct interval own = stretch->own;
    size_t count = 0;
    VEC_EACH (span, spans->list)
        ends[span->track] += span->start >= own.start && span->start < own.end;
    for (size_t track = 0; track < spans->open.count; track++) {
        count += ends[track];
        ends[track] = count - ends[track];
    }
    const struct host_span **parted = xmalloc(count * sizeof(struct host_span *));
    VEC_EACH (span, spans->list)
        if (span->start >= own.start && span->start < own.end)
            parted[ends[span->track]++] = span;
    return parted;
}

void host_spans_sum(struct host_spans *spans, size_t tracks, const struct stretch *stretch,
                    struct activity *activity, struct name_totals *totals)
{
    unsigned *traits = list_traits(spans, activity);
    const struct summing summing = {activity, totals, spans->off_cpu.items, traits};
    while (spans->open.count < tracks)
        VEC_PUSH(spans->open, (span_stack){0});
    size_t *ends = xcalloc(tracks, sizeof *ends), next = 0;
    const struct host_span **parted = part_by_track(spans, stretch, ends);
    for (size_t track = 0; track < tracks; track++) {
        span_stack stack = spans->open.items[track];
        sort_inline(parted + next, ends[track] - next, sizeof(struct host_span *), outermost_first);
        for (; next < ends[track]; next++)
            take_span(&summing, &stack, parted[next]);
        close_until(&summing, &stack, stretch->own.end);
        spans->open.items[track] = stack;
    }
    free(parted);
    free(ends);
    free(traits);
}

void host_spans_free(struct host_spans *spans)
{
    VEC_EACH (stack, spans->open)
        free(stack->items);
    VEC_FREE(spans->open);
    VEC_FREE(spans->roles);
    VEC_FREE(spans->list);
    VEC_FREE(spans->off_cpu);
}
