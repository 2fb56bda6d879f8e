/* Slices are counted, and their time is not added up, so that one long pause decides nothing. */
#include "analysis/findings/steadiness.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

#define MIN_SLICES 3
#define MIN_IN_A_ROW 5
#define NEARLY_ALWAYS 0.8
#define COMPARABLE 0.4     /* a peer counts as late from this share of the candidate's level */
#define RARELY 6           /* times fewer slices */
#define REGULAR_ORDER 0.12 /* a chance just above that of four alternate steps in eight */
#define CHANCE 0.004
#define CHANCE_WITH_LATE_PEERS 0.0002 /* stricter, since chance then has more tries */

/* Larger groups are sampled, at a stride that shares no factor with host or group sizes. */
#define MAX_SAMPLED 512
#define PRIME_ABOVE_ANY_SIZE 2654435761U

const char *pattern_name(enum pattern pattern)
{
    static const char *const names[] = {PATTERNS(AS_NAME)};
    return names[pattern];
}

void excess_table_sort(struct excess_table *table)
{
    size_t count = table->members * table->slices, row = table->slices * sizeof(int64_t);
    if (!table->sorted) {
        table->sorted = memcpy(xcalloc(count, sizeof(int64_t)), table->cells, table->members * row);
        table->all = xcalloc(count, sizeof(int64_t));
        for (size_t member = 0; member < table->members; member++)
            sort64(table->sorted + member * table->slices, table->slices);
    }
    table->included = 0;
    for (size_t member = 0; member < table->members; member++)
        if (!table->is_excluded[member])
            memcpy(table->all + table->included++ * table->slices,
                   table->sorted + member * table->slices, row);
    sort64(table->all, table->included * table->slices);
}

void excess_table_free(struct excess_table *table)
{
    free(table->cells);
    free(table->is_excluded);
    free(table->sorted);
    free(table->all);
}

static size_t count_comparable(const int64_t *sorted, size_t count, int64_t level)
{
    struct {
        const int64_t *items;
        size_t count;
    } values = {sorted, count};
    return count - VEC_PARTITION(value, values, (double)*value < COMPARABLE * (double)level);
}

static size_t member_count(const struct excess_table *table, size_t member, int64_t level)
{
    return count_comparable(table->sorted + member * table->slices, table->slices, level);
}

/* Whether at least half of the others are rarely that late. The rest may be slow ranks too. */
static bool peers_are_on_time(const struct excess_table *table, size_t candidate, int64_t level)
{
    size_t on_time = 0, hits = member_count(table, candidate, level);
    size_t sampled = table->members < MAX_SAMPLED ? table->members : MAX_SAMPLED;
    for (size_t i = 0; i < sampled; i++) {
        size_t member = i * PRIME_ABOVE_ANY_SIZE % table->members;
        on_time += member != candidate && member_count(table, member, level) * RARELY <= hits;
    }
    return table->by_fastest_third ? on_time * 3 >= sampled : on_time * 2 >= sampled - 1;
}

static double log_choose(double n, double k)
{
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1);
}

/* An upper bound on the probability of at least `hits` in `trials`, for hits above the mean. */
static double binomial_tail(size_t hits, size_t trials, double p)
{
    double n = (double)trials, k = (double)hits;
    double first = exp(log_choose(n, k) + k * log(p) + (n - k) * log1p(-p));
    return first / (1 - (n - k) * p / ((k + 1) * (1 - p)));
}

static int64_t greatest_divisor(int64_t a, int64_t b)
{
    return b ? greatest_divisor(b, a % b) : a;
}

/* The longest stretch in which late slices outnumber the others. */
static struct timing densest_stretch(const int64_t *cells, size_t count, int64_t level)
{
    struct timing best = {0}, current = {0};
    int64_t best_score = 0, score = 0;
    for (size_t i = 0; i < count; i++) {
        if (score <= 0) {
            current = (struct timing){.first = i};
            score = 0;
        }
        score += cells[i] >= level ? 1 : -1;
        current.count += cells[i] >= level;
        current.last = i;
        best = score > best_score ? current : best;
        best_score = max64(best_score, score);
    }
    return best;
}

/* Whether the slices outside the stretch are clearly on time, and not merely a little less late. */
static bool stands_apart(const int64_t *cells, size_t count, const struct timing *stretch)
{
    double inside = 0, outside = 0, length = (double)(stretch->last - stretch->first + 1);
    for (size_t i = 0; i < count; i++)
        *(i >= stretch->first && i <= stretch->last ? &inside : &outside) += (double)cells[i];
    return outside * length * RARELY <= inside * ((double)count - length);
}

static bool recurs(const struct excess_table *table, const struct timing *timing)
{
    int64_t span = table->numbers[table->slices - 1] - table->numbers[0] + 1;
    return timing->every > 1 && timing->count >= MIN_SLICES &&
           (double)timing->count < NEARLY_ALWAYS * (double)table->slices &&
           (double)timing->count >= NEARLY_ALWAYS * floor((double)span / (double)timing->every);
}

struct timing timing_of(const struct excess_table *table, size_t member, int64_t level)
{
    const int64_t *cells = table->cells + member * table->slices;
    struct timing timing = {0};
    for (size_t i = 0; i < table->slices; i++) {
        if (cells[i] < level)
            continue;
        if (timing.count && table->numbers)
            timing.every = greatest_divisor(abs64(table->numbers[i] - table->numbers[timing.last]),
                                            timing.every);
        timing.first = timing.count++ ? timing.first : i;
        timing.last = i;
    }
    struct timing dense = densest_stretch(cells, table->slices, level);
    bool from_start = dense.first == 0, to_end = dense.last + 1 == table->slices;
    bool is_stretch = table->numbers && (double)dense.count >= 0.9 * (double)timing.count &&
                      (double)dense.count >= NEARLY_ALWAYS * (double)(dense.last - dense.first + 1);
    if (table->numbers && recurs(table, &timing)) {
        timing.pattern = PATTERN_EVERY;
    } else if (is_stretch && (dense.first > 1 || dense.last + 2 < table->slices) &&
               stands_apart(cells, table->slices, &dense)) {
        timing.pattern = from_start ? PATTERN_UNTIL : to_end ? PATTERN_FROM : PATTERN_BETWEEN;
        timing.first = dense.first;
        timing.last = dense.last;
    } else if ((double)timing.count >= NEARLY_ALWAYS * (double)table->slices) {
        timing.pattern = PATTERN_THROUGHOUT;
    }
    return timing;
}

/* How likely so many slices, chosen at random, are to lie as regularly as these. */
static double chance_of_order(const struct excess_table *table, size_t member, size_t hits)
{
    const int64_t *own = table->sorted + member * table->slices;
    int64_t level = own[table->slices - hits];
    /* Only levels well above the next lower value are tried. There are few of those. */
    if (hits == table->slices || own[table->slices - hits - 1] > level / 2)
        return 1;
    struct timing timing = timing_of(table, member, level);
    bool in_order = timing.pattern == PATTERN_EVERY ||
                    ((timing.pattern == PATTERN_FROM ||
                      (timing.pattern == PATTERN_BETWEEN && table->is_gpu_timed)) &&
                     hits >= MIN_IN_A_ROW);
    double slices = (double)table->slices;
    return in_order ? fmin(slices * exp(-log_choose(slices, (double)hits)), 1) : 1;
}

/* Whether it is unlikely that any member gets that many of the late slices by chance. */
static bool beats_chance(const struct excess_table *table, size_t member, size_t hits)
{
    int64_t level = table->sorted[(member + 1) * table->slices - hits];
    size_t all = count_comparable(table->all, table->included * table->slices, level);
    double members = (double)table->included;
    if (members < 2 || table->by_fastest_third ||
        (double)hits * (members - 1) < 2 * (double)(all - hits))
        return false;
    if (table->is_gpu_timed && all == hits && hits > MIN_IN_A_ROW)
        return true;
    double order = chance_of_order(table, member, hits);
    if (order < REGULAR_ORDER && hits > MIN_SLICES && peers_are_on_time(table, member, level))
        return true;
    return members * binomial_tail(hits, all, 1 / members) * order <
           ((all - hits) * 4 <= hits || order < 1 ? CHANCE : CHANCE_WITH_LATE_PEERS);
}

int64_t systematic_level(const struct excess_table *table, size_t member, int64_t least_total)
{
    const int64_t *own = table->sorted + member * table->slices;
    size_t nearly_all = (size_t)fmax(ceil(NEARLY_ALWAYS * (double)table->slices), MIN_SLICES);
    size_t best = 0;
    double most = 0;
    /* Each of its own values is a level that it reaches in so many slices. */
    for (size_t hits = table->slices; hits >= MIN_SLICES; hits--) {
        int64_t level = own[table->slices - hits];
        double total = (double)level * (double)hits;
        if (level <= 0 || total < (double)least_total || total <= most)
            continue;
        if ((hits == nearly_all && peers_are_on_time(table, member, level)) ||
            beats_chance(table, member, hits)) {
            best = hits;
            most = total;
        }
    }
    return best ? max64(own[table->slices - (best + 1) / 2] / 2, 1) : 0;
}
