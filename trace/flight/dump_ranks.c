/* A dump does not say whose it is. PyTorch ends the file's name with the rank, and people rename.
 */
#include <ctype.h>

#include "trace/flight/combine.h"
#include "trace/text/rank_word.h"

#define MAX_NUMBERS 8 /* that are tried in a path, from its end */

/* Not the 2 of ".bz2", nor the 1 of a copy's "(1)" or "copy 1". */
static bool may_be_rank(const char *path, size_t start)
{
    static const char *const others[] = {"(", ".bz", ".lz", "copy ", "/fd/"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        size_t length = strlen(others[i]);
        if (start >= length && strncasecmp(path + start - length, others[i], length) == 0)
            return false;
    }
    return true;
}

/* The length of the folders that all paths begin with, whose numbers tell no ranks apart. */
static size_t shared_folders(const summary_vec *ranks)
{
    const char *first = summary_path(ranks->items);
    size_t length = strlen(first);
    VEC_EACH (summary, *ranks) {
        size_t same = 0;
        while (same < length && summary_path(summary)[same] == first[same])
            same++;
        length = same;
    }
    while (length && first[length - 1] != '/')
        length--;
    return length;
}

/* Guess 0 is the number after "rank", and the others are the path's numbers from its end. */
static int guess_rank(const char *path, size_t shared, int guess)
{
    for (size_t end = strlen(path), start; guess && end > shared; end = start ? start - 1 : 0) {
        for (start = end; start && isdigit((unsigned char)path[start - 1]);)
            start--;
        if (start < end && may_be_rank(path, start) && --guess == 0) {
            int64_t number = text_to_int((struct text){path + start, end - start});
            return number >= 0 && number < MAX_RANKS ? (int)number : -1;
        }
    }
    return guess ? -1 : rank_in_name(path);
}

/* A rank knows only the groups that it belongs to. */
static bool can_be(const struct rank_summary *summary, int rank)
{
    bool fits = rank >= 0;
    VEC_EACH (group, summary->groups)
        fits = fits &&
               (group->members.count ? bsearch(&rank, group->members.items, group->members.count,
                                               sizeof rank, compare_int) != NULL
                                     : group->size == 0 || rank < group->size);
    return fits;
}

/* How many distinct ranks the guess gives. Dumps with no members allow any number, so a process id
 * must not pass for a rank. */
static size_t score(const summary_vec *ranks, size_t shared, int guess)
{
    int64_vec found = {0};
    VEC_EACH (summary, *ranks) {
        int rank = guess_rank(summary_path(summary), shared, guess);
        if (can_be(summary, rank) &&
            (guess == 0 || summary->world_size || (size_t)rank < 64 * ranks->count))
            VEC_PUSH(found, rank);
    }
    size_t count = found.count ? sort_distinct64(found.items, found.count) : 0;
    VEC_FREE(found);
    return count;
}

/* The one rank that is in all of the dump's groups, or -1. */
static int only_member(const struct rank_summary *summary)
{
    const struct group *least = NULL;
    int only = -1;
    VEC_EACH (group, summary->groups)
        least = group->size && (!least || group->size < least->size) ? group : least;
    for (int i = 0; least && i < least->size && (size_t)i * summary->groups.count < MAX_RANKS;
         i++) {
        int rank = least->members.count ? least->members.items[i] : i;
        if (can_be(summary, rank) && only >= 0)
            return -1;
        only = can_be(summary, rank) ? rank : only;
    }
    return only;
}

/* Of one rank, the newest last. A pickle has the stacks that JSON lacks. */
static int by_rank_and_worth(const void *a, const void *b)
{
    const struct rank_summary *left = a, *right = b;
    int order = COMPARE(left->rank, right->rank);
    order = order ? order : COMPARE(left->final.time, right->final.time);
    order = order ? order : COMPARE(left->stacks.frames.count, right->stacks.frames.count);
    return order ? order : COMPARE(strlen(summary_path(right)), strlen(summary_path(left)));
}

static void keep_one_of_each(summary_vec *ranks, string_vec *warnings)
{
    VEC_SORT(*ranks, by_rank_and_worth);
    size_t kept = 0, others = 0;
    char *example = NULL;
    VEC_EACH (summary, *ranks) {
        bool has_better = summary < &VEC_LAST(*ranks) && summary[1].rank == summary->rank;
        if (summary->rank >= 0 && !has_better) {
            ranks->items[kept++] = *summary;
            continue;
        }
        if (summary->rank < 0)
            WARN(warnings,
                 "%s: left out, as its name does not tell its rank; end the name with the rank.",
                 summary_path(summary));
        else if (others++ == 0)
            example = xformat("%s beside %s", summary_path(summary), summary_path(summary + 1));
        summary_free(summary);
    }
    ranks->count = kept;
    if (others)
        WARN(
            warnings,
            "Read each rank's newest dump, and left out %zu other%s, such as %s. Name the files of "
            "another run to read that.",
            others, plural(others), example);
    free(example);
}

bool dumps_assign_ranks(summary_vec *ranks, string_vec *warnings, struct error *error)
{
    int best = 0;
    size_t most = 0, shared = shared_folders(ranks);
    for (int guess = 0; guess <= MAX_NUMBERS && most < ranks->count; guess++) {
        size_t count = score(ranks, shared, guess);
        best = count > most ? guess : best;
        most = count > most ? count : most;
    }
    VEC_EACH (summary, *ranks) {
        int rank = guess_rank(summary_path(summary), shared, best);
        summary->rank = can_be(summary, rank) ? rank : only_member(summary);
    }
    if (ranks->count == 1 && ranks->items->rank < 0 && can_be(ranks->items, 0)) {
        ranks->items->rank = 0;
        WARN(warnings, "%s: its name does not tell its rank; it is shown as rank 0.",
             summary_path(ranks->items));
    }
    keep_one_of_each(ranks, warnings);
    return ranks->count || FAIL(error, "no dump's name tells its rank");
}
