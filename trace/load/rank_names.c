#include "trace/load/rank_names.h"

#include <ctype.h>

#include "trace/text/rank_word.h"

#define MAX_NUMBERS 8        /* that are tried in a path, from its end */
#define MAX_RANKS_PER_FILE 4 /* ranks for each file */

/* The last number of the path, or one of those before it. UNKNOWN if there are fewer. */
static int64_t number_from_end(const char *path, int skipped)
{
    for (size_t end = strlen(path), start; end; end = start ? start - 1 : 0) {
        for (start = end; start && isdigit((unsigned char)path[start - 1]);)
            start--;
        if (start < end && skipped-- == 0)
            return text_to_int((struct text){path + start, end - start});
    }
    return UNKNOWN;
}

bool differ_only_in_numbers(const char *a, const char *b)
{
    for (a = basename(a), b = basename(b);; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

bool ranks_in_numbers(const string_vec *paths, int_vec *ranks)
{
    size_t limit = MAX_RANKS_PER_FILE * paths->count;
    bool fits = false;
    for (int skipped = 0; skipped < MAX_NUMBERS && !fits; skipped++) {
        bool *is_taken = xcalloc(limit, sizeof *is_taken);
        ranks->count = 0;
        VEC_EACH (path, *paths) {
            int64_t number = number_from_end(*path, skipped);
            if (number < 0 || (size_t)number >= limit || is_taken[number] ||
                !differ_only_in_numbers(*path, paths->items[0]))
                break;
            is_taken[number] = true;
            VEC_PUSH(*ranks, (int)number);
        }
        fits = ranks->count == paths->count && is_taken[0];
        free(is_taken);
    }
    return fits;
}

/* Such numbers can also count the windows of one rank, but those do not share their time. */
static bool numbers_are_ranks(const struct job *job, int skipped)
{
    size_t limit = MAX_RANKS_PER_FILE * job->ranks.count;
    bool *is_taken = xcalloc(limit, sizeof *is_taken), fits = true;
    struct interval shared = {INT64_MIN, INT64_MAX};
    VEC_EACH (summary, job->ranks) {
        int64_t number = number_from_end(summary_path(summary), skipped);
        fits = fits && number >= 0 && (size_t)number < limit && !is_taken[number] &&
               (summary->rank < 0 || summary->rank == number);
        if (fits)
            is_taken[number] = true;
        shared = (struct interval){max64(shared.start, summary->window.start),
                                   min64(shared.end, summary->window.end)};
    }
    const struct rank_summary *example = NULL; /* one that says its rank */
    VEC_EACH (summary, job->ranks)
        example = summary->rank >= 0 ? summary : example;
    VEC_EACH (summary, job->ranks)
        fits = fits && (!example || summary->rank >= 0 ||
                        differ_only_in_numbers(summary_path(summary), summary_path(example)));
    fits = fits && (example || (is_taken[0] && shared.start < shared.end));
    free(is_taken);
    return fits;
}

static void take_from_name(struct job *job, struct rank_summary *summary, int rank)
{
    if (summary->rank >= 0 || rank < 0)
        return;
    summary->rank = rank;
    WARN(&job->warnings, "%s: the trace names no rank; took %d from the file's name.",
         summary_path(summary), rank);
}

static size_t count_unknown(const struct job *job)
{
    size_t count = 0;
    VEC_EACH (summary, job->ranks)
        count += summary->rank < 0;
    return count;
}

#define NAMES_NO_RANK "the trace names no rank; put \"rank<N>\" in the file's name"

bool rank_names_assign(struct job *job, struct error *error)
{
    VEC_EACH (summary, job->ranks)
        take_from_name(job, summary, summary->rank < 0 ? rank_in_name(summary_path(summary)) : -1);
    if (job->ranks.count == 1 && job->ranks.items[0].rank < 0) {
        job->ranks.items[0].rank = 0;
        WARN(&job->warnings, "%s: the trace names no rank; it is shown as rank 0.",
             summary_path(job->ranks.items));
    }
    for (int skipped = 0; skipped < MAX_NUMBERS && count_unknown(job); skipped++)
        if (numbers_are_ranks(job, skipped))
            VEC_EACH (summary, job->ranks)
                take_from_name(job, summary, (int)number_from_end(summary_path(summary), skipped));
    if (count_unknown(job) == job->ranks.count)
        return FAIL(error, "%s: " NAMES_NO_RANK, summary_path(job->ranks.items));
    size_t kept = 0;
    VEC_EACH (summary, job->ranks) {
        if (summary->rank >= 0) {
            job->ranks.items[kept++] = *summary;
            continue;
        }
        WARN(&job->warnings, "%s: left out, as " NAMES_NO_RANK ".", summary_path(summary));
        summary_free(summary);
    }
    job->ranks.count = kept;
    return true;
}
