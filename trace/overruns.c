#include "trace/overruns.h"

#include "trace/event.h"
#include "trace/integrity.h"

void overruns_add(struct overruns *overruns, struct stream_work work)
{
    overruns->count++;
    if (*work.end - work.start > OVERLAP_TOLERANCE)
        VEC_PUSH(overruns->suspects, (struct overrun_suspect){.work = work});
}

static int by_stream_and_start(const void *a, const void *b)
{
    const struct stream_work *left = a, *right = b;
    return left->stream != right->stream ? COMPARE(left->stream, right->stream)
                                         : COMPARE(left->start, right->start);
}

void overruns_check(struct overruns *overruns, struct stream_work work)
{
    if (!overruns->is_sorted)
        VEC_SORT(overruns->suspects, by_stream_and_start);
    overruns->is_sorted = true;
    size_t before =
        VEC_PARTITION(suspect, overruns->suspects, by_stream_and_start(&suspect->work, &work) < 0);
    struct overrun_suspect *latest = before ? &overruns->suspects.items[before - 1] : NULL;
    /* The branches of a CUDA graph share a launch, and do run side by side. */
    if (latest && latest->work.stream == work.stream &&
        (work.correlation <= 0 || work.correlation != latest->work.correlation) &&
        (!latest->next.end || work.start < latest->next.start))
        latest->next = work;
}

void overruns_confirm(struct overruns *overruns)
{
    VEC_KEEP(suspect, overruns->suspects,
             suspect->next.end && *suspect->work.end - *suspect->next.end > OVERLAP_TOLERANCE);
}

bool overruns_are_few(size_t count, size_t all)
{
    return count == 1 || (count && (double)count <= NEGLIGIBLE_SHARE * (double)all);
}

void overruns_warn(size_t count, size_t all, int64_t longest, const char *path,
                   string_vec *warnings)
{
    if (count)
        WARN(warnings, "%s: %zu kernel%s to last %s%s, past later ones on the same stream%s.", path,
             count, count == 1 ? " claims" : "s claim", count == 1 ? "" : "up to ",
             format_duration(longest).text,
             !overruns_are_few(count, all) ? ", so its times cannot be trusted"
             : count == 1                  ? "; it is cut at the start of the next"
                                           : "; each is cut at the start of the next");
}

bool overruns_cut(struct overruns *overruns, const char *path, string_vec *warnings)
{
    overruns_confirm(overruns);
    bool are_few = overruns_are_few(overruns->suspects.count, overruns->count);
    int64_t longest = 0;
    VEC_EACH (suspect, overruns->suspects) {
        longest = max64(longest, *suspect->work.end - suspect->work.start);
        if (are_few)
            *suspect->work.end = suspect->next.start;
    }
    overruns_warn(overruns->suspects.count, overruns->count, longest, path, warnings);
    VEC_FREE(overruns->suspects);
    return are_few;
}
