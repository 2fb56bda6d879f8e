#include "trace/stretch.h"

#include "base/numbers.h"

/* More than a GPU's clock can be off the host's. */
#define TIME_MARGIN (25 * MILLISECOND)
/* Brings in the launches on either side of one that is lost. */
#define KEY_MARGIN 256

static struct interval widened(struct interval span, int64_t margin)
{
    if (span.start > span.end)
        return span;
    return (struct interval){max64(span.start, INT64_MIN + margin) - margin,
                             min64(span.end, INT64_MAX - margin) + margin};
}

/* Widens `span` to the items of `to` that share keys with those of `from` in it. */
static struct interval with_ties(struct shelf *shelf, struct interval span, enum list_kind from,
                                 enum list_kind to)
{
    struct interval keys = widened(shelf_keys_in(shelf, from, span), KEY_MARGIN);
    return interval_hull(span, shelf_starts_of(shelf, to, keys));
}

/* A kernel can start any time after its launch, so their keys decide how far to look. */
void stretch_load(struct stretch *stretch, struct shelf *shelf, int64_t shift)
{
    struct interval near = widened(stretch->own, TIME_MARGIN + shift);
    struct interval context =
        interval_hull(with_ties(shelf, near, LIST_OF_LAUNCHES, LIST_OF_KERNELS),
                      with_ties(shelf, near, LIST_OF_OWNERS, LIST_OF_OWNED));
    struct interval all =
        interval_hull(with_ties(shelf, context, LIST_OF_KERNELS, LIST_OF_LAUNCHES),
                      with_ties(shelf, context, LIST_OF_OWNED, LIST_OF_OWNERS));
    stretch->context = context;
    shelf_load(shelf, LIST_OF_SPANS, stretch->keeps ? near : NO_INTERVAL);
    shelf_load(shelf, ~(unsigned)LIST_OF_SPANS, widened(all, TIME_MARGIN));
}
