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
                           (role == ROLE_PAUSE ? IS_PAUSE : 0) | (role == ROLE_LABEL ? IS_LABEL : 0);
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
static void add_synchronisation(const struct summing *summing, const struct kept_event *call,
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
ALWAYS_INLINE void take_from_outer(span_stack *stack, const struct kept_event *span,
                                   unsigned traits)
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
                             const struct kept_event *span)
{
    close_until(summing, stack, span->start);
    unsigned traits = summing->traits[(uint32_t)(span->name + 1)];
    unsigned outer = stack->count ? VEC_LAST(*stack).traits : 0;
    if (traits & IS_SYNC && !(outer & IS_SYNC))
        add_synchronisation(summing, span, stack);
    if (absorbs(outer, traits))
        return;
    take_from_outer(stack, span, traits);
    *VEC_ADD(*stack) = (struct open_span){span->start,   span->end,  span->end - span->start,
                                          span->off_cpu, span->name, span->log_size,
                                          traits};
}

static inline int outermost_first(const void *a, const void *b)
{
    const struct kept_event *left = a, *right = b;
    return left->track != right->track   ? COMPARE(left->track, right->track)
           : left->start != right->start ? COMPARE(left->start, right->start)
           : left->end != right->end     ? COMPARE(right->end, left->end)
                                         : COMPARE(left->name, right->name);
}

void host_spans_sum(struct host_spans *spans, const struct stretch *stretch,
                    struct activity *activity, struct name_totals *totals)
{
    unsigned *traits = list_traits(spans, activity);
    const struct summing summing = {activity, totals, traits};
    VEC_SORT_INLINE(spans->list, outermost_first);
    while (spans->list.count && spans->open.count <= VEC_LAST(spans->list).track)
        VEC_PUSH(spans->open, (span_stack){0});
    size_t next = 0;
    for (uint32_t track = 0; track < spans->open.count; track++) {
        span_stack *stack = &spans->open.items[track];
        for (; next < spans->list.count && spans->list.items[next].track == track; next++)
            if (stretch_owns(stretch, spans->list.items[next].start))
                take_span(&summing, stack, &spans->list.items[next]);
        close_until(&summing, stack, stretch->own.end);
    }
    free(traits);
}

void host_spans_free(struct host_spans *spans)
{
    VEC_EACH (stack, spans->open)
        free(stack->items);
    VEC_FREE(spans->open);
    VEC_FREE(spans->roles);
    VEC_FREE(spans->list);
}
