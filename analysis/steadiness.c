/* Counting slices, and not adding up time, keeps one long pause from deciding anything. */
#include "analysis/steadiness.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

#define FEWEST_SLICES 3
#define NEARLY_ALWAYS 0.8
#define COMPARABLE 0.4 /* a peer that is late by this share of the suspect's level is a rival */
#define RARELY 6       /* times fewer slices */
#define CHANCE 0.004

void lateness_table_sort(struct lateness_table *table)
{
    size_t count = table->members * table->slices;
    for (size_t member = 0; member < table->members; member++)
        sort_array(table->cells + member * table->slices, table->slices, sizeof(int64_t),
                   compare_int64);
    table->all = memcpy(xcalloc(count, sizeof(int64_t)), table->cells, count * sizeof(int64_t));
    sort_array(table->all, count, sizeof(int64_t), compare_int64);
}

static size_t count_comparable(const int64_t *sorted, size_t count, int64_t level)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if ((double)sorted[middle] < COMPARABLE * (double)level)
            low = middle + 1;
        else
            high = middle;
    }
    return count - low;
}

static size_t member_count(const struct lateness_table *table, size_t member, int64_t level)
{
    return count_comparable(table->cells + member * table->slices, table->slices, level);
}

/* Whether at least half of the others are rarely that late. The rest may be culprits too. */
static bool peers_are_prompt(const struct lateness_table *table, size_t suspect, int64_t level)
{
    size_t prompt = 0, hits = member_count(table, suspect, level);
    for (size_t member = 0; member < table->members; member++)
        prompt += member != suspect && member_count(table, member, level) * RARELY <= hits;
    return prompt * 2 >= table->members - 1;
}

/* An upper bound on the probability of at least `hits` in `trials`, for hits above the mean. */
static double binomial_tail(size_t hits, size_t trials, double p)
{
    double n = (double)trials, k = (double)hits;
    double first =
        exp(lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1) + k * log(p) + (n - k) * log1p(-p));
    return first / (1 - (n - k) * p / ((k + 1) * (1 - p)));
}

/* Whether some member would get that many of the late slices, were they dealt at random. */
static bool beats_chance(const struct lateness_table *table, int64_t level, size_t hits)
{
    size_t all = count_comparable(table->all, table->members * table->slices, level);
    double members = (double)table->members;
    return (double)hits * (members - 1) >= 2 * (double)(all - hits) &&
           members * binomial_tail(hits, all, 1 / members) < CHANCE;
}

size_t systematic_slices(const struct lateness_table *table, size_t member, int64_t least_total)
{
    const int64_t *own = table->cells + member * table->slices;
    size_t nearly_all =
        (size_t)fmax(ceil(NEARLY_ALWAYS * (double)table->used_slices), FEWEST_SLICES);
    /* Each of its own values is a level that it reaches in so many slices. */
    for (size_t hits = table->used_slices; hits >= FEWEST_SLICES; hits--) {
        int64_t level = own[table->slices - hits];
        if (level <= 0 || (double)level * (double)hits < (double)least_total)
            continue;
        if ((hits == nearly_all && peers_are_prompt(table, member, level)) ||
            beats_chance(table, level, hits))
            return member_count(table, member, level);
    }
    return 0;
}
