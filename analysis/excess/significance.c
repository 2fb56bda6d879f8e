#include "analysis/excess/significance.h"

#include <math.h>
#include <string.h>

#include "analysis/steps/thresholds.h"

#define MAX_ROUNDS 3
#define MAX_NOISE_SOURCES 32 /* peers; more would add nothing but time */
#define MIN_PEERS_FOR_SPREAD 4
/* Steady shift, stretch, period and bursts each get a share of the false alarms. */
#define WAYS_TO_BE_LATE 4

/* One round, among the members that no earlier round has found. */
struct search {
    const struct time_table *table;
    index_vec members;
    double *excess, *sorted; /* by place in `members`, then by slice; the second by size */
    bool *is_blank;          /* like `excess`: it is not known, and has been filled in */
    double *highest;         /* by slice: the largest excess */
    /* Every member's largest value, sorted; then every member's second largest, and so on, as far
     * as they have been needed. */
    double_vec ranked;
    double sigma;    /* of one slice's excess, whatever its outliers */
    double spread;   /* the same with what lasts, if there are enough members to show that */
    double *scratch; /* has room for a row or a column */
    bool *is_inside; /* by slice: the window that is being tested */
};

static double *row_of(const struct search *search, double *cells, size_t place)
{
    return cells + place * search->table->slices;
}

/* The median of the sorted values, without one of them. */
static double median_without(const double *sorted, size_t count, double own)
{
    size_t low = (count - 2) / 2, high = (count - 1) / 2;
    return (sorted[low + (sorted[low] >= own)] + sorted[high + (sorted[high] >= own)]) / 2;
}

/* Each member is compared with the median of the others, so chance favours nobody. */
static void measure_slice(struct search *search, size_t slice)
{
    const struct time_table *table = search->table;
    size_t count = 0;
    VEC_EACH (member, search->members)
        if (!isnan(table->cells[*member * table->slices + slice]))
            search->scratch[count++] = table->cells[*member * table->slices + slice];
    stats_sort(search->scratch, count);
    for (size_t place = 0; place < search->members.count; place++) {
        double own = table->cells[search->members.items[place] * table->slices + slice];
        row_of(search, search->excess, place)[slice] =
            count > 1 ? own - median_without(search->scratch, count, own) : NAN;
        search->is_blank[place * table->slices + slice] = count < 2 || isnan(own);
    }
}

/* A slice that is not known gets the member's usual excess, so that it breaks no pattern. */
static double fill_blanks(const struct search *search, double *row)
{
    size_t slices = search->table->slices, known = 0;
    for (size_t i = 0; i < slices; i++)
        if (!isnan(row[i]))
            search->scratch[known++] = row[i];
    double usual =
        known >= MIN_REPEATS || known == slices ? stats_lower_median(search->scratch, known) : 0;
    for (size_t i = 0; i < slices; i++)
        row[i] = isnan(row[i]) ? usual : row[i];
    return usual;
}

static void measure_excess(struct search *search)
{
    size_t slices = search->table->slices, count = 0;
    for (size_t slice = 0; slice < slices; slice++)
        measure_slice(search, slice);
    for (size_t place = 0; place < search->members.count; place++) {
        double *row = row_of(search, search->excess, place), usual = fill_blanks(search, row);
        /* A row's own median is no measure of noise. */
        for (size_t i = 0, skipped = 0; i < slices; i++)
            if (!search->is_blank[place * slices + i] && (row[i] != usual || skipped++))
                search->sorted[count++] = row[i] - usual;
    }
    memcpy(search->highest, search->excess, slices * sizeof(double));
    for (size_t place = 1; place < search->members.count; place++) {
        const double *row = row_of(search, search->excess, place);
        for (size_t i = 0; i < slices; i++)
            search->highest[i] = row[i] > search->highest[i] ? row[i] : search->highest[i];
    }
    search->ranked.count = 0;
    search->sigma = fmax(stats_robust_sigma(search->sorted, count), search->table->least_noise);
    size_t cells = search->members.count * slices;
    memcpy(search->sorted, search->excess, cells * sizeof(double));
    search->spread = search->members.count > MIN_PEERS_FOR_SPREAD
                         ? stats_robust_sigma(search->sorted, cells)
                         : 0;
    memcpy(search->sorted, search->excess, cells * sizeof(double));
    for (size_t place = 0; place < search->members.count; place++)
        stats_sort(row_of(search, search->sorted, place), slices);
}

static size_t count_from(const struct search *search, size_t place, double level)
{
    double_vec row = {row_of(search, search->sorted, place), .count = search->table->slices};
    return row.count - VEC_PARTITION(value, row, *value < level);
}

/* Copies the row's known values inside, or outside, the window to the scratch space. */
static size_t gather(const struct search *search, size_t place, bool inside)
{
    const double *row = row_of(search, search->excess, place);
    size_t count = 0;
    for (size_t i = 0; i < search->table->slices; i++)
        if (search->is_inside[i] == inside && !search->is_blank[place * search->table->slices + i])
            search->scratch[count++] = row[i];
    return count;
}

/* The same, with outliers pulled to within `reach` of their median: one long pause decides
 * nothing. */
static size_t gather_clipped(const struct search *search, size_t place, bool inside, double reach)
{
    double median = stats_median(search->scratch, gather(search, place, inside));
    size_t count = gather(search, place, inside);
    for (size_t i = 0; i < count; i++)
        search->scratch[i] = stats_clamp(search->scratch[i], median - reach, median + reach);
    return count;
}

/* What the member's peers take in a slice of the window. Their noise grows with that. */
static double usual_time_inside(const struct search *search, size_t place)
{
    const struct time_table *table = search->table;
    const double *times = table->cells + search->members.items[place] * table->slices;
    size_t count = 0;
    for (size_t i = 0; i < table->slices; i++)
        if (search->is_inside[i] && !isnan(times[i]))
            search->scratch[count++] = times[i] - row_of(search, search->excess, place)[i];
    return stats_median(search->scratch, count);
}

/* The chance that noise like its peers' gives a member that mean in `length` slices. */
static double chance_of_mean(const struct search *search, size_t place, double mean, size_t length,
                             double reach)
{
    const struct time_table *table = search->table;
    size_t others = search->members.count - 1;
    size_t sources = others < MAX_NOISE_SOURCES ? others : MAX_NOISE_SOURCES;
    double means[MAX_NOISE_SOURCES];
    struct noise noise = {0};
    size_t seen = 0;
    for (size_t i = 0; i < sources; i++) {
        size_t peer = (place + 1 + i * others / sources) % search->members.count;
        noise_add(&noise, search->scratch, gather_clipped(search, peer, false, reach));
        size_t known = gather_clipped(search, peer, true, reach);
        noise_add(&noise, search->scratch, known);
        if (known)
            means[seen++] = stats_mean(search->scratch, known);
    }
    struct mean_variance variance =
        noise_of_mean(&noise, length, table->slices < MIN_STEPS_FOR_CAUTION ? 0 : CAUTION);
    /* What lasts through the window shows also in how far apart the peers lie. */
    double spread = seen >= MIN_PEERS_FOR_SPREAD ? stats_robust_sigma(means, seen) : 0;
    /* The median of few peers has noise of its own. */
    double most = MAX_LASTING_NOISE * fmax(table->slice_length, usual_time_inside(search, place)) *
                  sqrt(1 + 1 / (double)others);
    double lasting =
        length < MIN_REPEATS
            ? most * most
            : fmin(fmax(variance.persistent, spread * spread - variance.independent), most * most);
    double measured = variance.independent + lasting;
    double all = measured + table->least_noise * table->least_noise;
    /* Only the measured part is uncertain (Welch and Satterthwaite). */
    double freedom = length < MIN_REPEATS || measured <= 0
                         ? INFINITY
                         : fmax(noise_freedom(&noise), 1) * (all / measured) * (all / measured);
    return stats_student_tail(mean / sqrt(all), freedom);
}

/* The t-test of the window in `is_inside`, which is one of `choices`. Returns the member's median
 * excess there if that is significant, and otherwise 0. */
static double test_window(const struct search *search, size_t place, double choices)
{
    const struct time_table *table = search->table;
    size_t length = gather(search, place, true);
    double median = stats_median(search->scratch, length);
    /* This passes over most members cheaply. Under two standard errors nothing is significant. */
    if (median * sqrt((double)length) < 2 * search->sigma ||
        median * (double)length < MIN_GAIN / 2 * table->slice_length * (double)table->slices)
        return 0;
    double reach = fmax(2 * median, BURST_SIGMAS * search->sigma);
    double mean = stats_mean(search->scratch, gather_clipped(search, place, true, reach));
    /* Of two members that take turns, each is as early outside its window as it is late inside. */
    if (stats_sum(search->scratch, gather_clipped(search, place, false, reach)) <
        -mean * (double)length / 2)
        return 0;
    double chance = chance_of_mean(search, place, fmin(mean, median), length, reach);
    return chance * choices * WAYS_TO_BE_LATE * table->looks < FALSE_ALARM_RATE ? median : 0;
}

static double test_all_slices(const struct search *search, size_t place)
{
    memset(search->is_inside, true, search->table->slices);
    return test_window(search, place, 1);
}

static double test_stretch(const struct search *search, size_t place, double level)
{
    size_t slices = search->table->slices;
    struct timing stretch =
        timing_densest_stretch(row_of(search, search->excess, place), slices, level);
    for (size_t i = 0; i < slices; i++)
        search->is_inside[i] = i >= stretch.first && i <= stretch.last;
    bool is_at_an_end = stretch.first == 0 || stretch.last + 1 == slices;
    return stretch.count > MIN_REPEATS
               ? test_window(search, place, (double)slices * (is_at_an_end ? 1 : (double)slices))
               : 0;
}

static double test_period(const struct search *search, size_t place, double level)
{
    const struct time_table *table = search->table;
    struct timing timing =
        timing_of(row_of(search, search->excess, place), table->slices, table->numbers, level);
    if (timing.pattern != PATTERN_EVERY)
        return 0;
    for (size_t i = 0; i < table->slices; i++)
        search->is_inside[i] =
            (table->numbers[i] - table->numbers[timing.first]) % timing.every == 0;
    return test_window(search, place, (double)table->slices * (double)timing.every);
}

/* Who has the bursts that are at least half of some size. */
struct bursts {
    size_t own, others, owners;
    double chance; /* that so few members get so many of them, were they dealt at random */
};

/* How many members have at least `times` values from that level up. */
static size_t count_members_with(struct search *search, size_t times, double level)
{
    size_t members = search->members.count, slices = search->table->slices;
    for (size_t nth = search->ranked.count / members; nth < times; nth++) {
        for (size_t place = 0; place < members; place++)
            VEC_PUSH(search->ranked, row_of(search, search->sorted, place)[slices - 1 - nth]);
        stats_sort(search->ranked.items + nth * members, members);
    }
    double_vec column = {search->ranked.items + (times - 1) * members, .count = members};
    return members - VEC_PARTITION(value, column, *value < level);
}

static struct bursts count_bursts(struct search *search, size_t place, double size)
{
    double level = fmax(size / 2, BURST_SIGMAS * search->sigma);
    size_t own = count_from(search, place, level), all = 0, owners = 0, owned = 0;
    /* An owner has at least half as many as this member. */
    size_t least = (own + 1) / 2;
    for (size_t times = 1, count = own; count && times <= search->table->slices; times++) {
        count = count_members_with(search, times, level);
        all += count;
        owners = times == least ? count : owners;
        owned += times < least ? 0 : times == least ? least * count : count;
    }
    double members = (double)search->members.count;
    bool are_few = own && 2 * owners <= search->members.count;
    return (struct bursts){own, all - own, owners,
                           are_few
                               ? exp(stats_log_choose(members, (double)owners) +
                                     stats_log_binomial_tail(owned, all, (double)owners / members))
                               : 1};
}

/* The median of the member's largest values, of which it takes so many that the least of them,
 * times their number, is greatest. */
static double size_of_repeats(const struct search *search, size_t place)
{
    size_t slices = search->table->slices, best = 0;
    const double *sorted = row_of(search, search->sorted, place);
    for (size_t hits = MIN_REPEATS; hits <= slices; hits++)
        if (sorted[slices - hits] * (double)hits >
            (best ? sorted[slices - best] * (double)best : 0))
            best = hits;
    return best ? sorted[slices - (best + 1) / 2] : 0;
}

static bool is_always_last(const struct search *search, size_t place)
{
    for (size_t i = 0; i < search->table->slices; i++)
        if (row_of(search, search->excess, place)[i] < search->highest[i])
            return false;
    for (size_t other = 0; other < search->members.count; other++)
        for (size_t i = 0; other != place && i < search->table->slices; i++)
            if (row_of(search, search->excess, other)[i] >=
                row_of(search, search->excess, place)[i])
                return false;
    return true;
}

static struct shift make_shift(const struct search *search, size_t place, enum shift_kind kind,
                               double size)
{
    const struct time_table *table = search->table;
    size_t late = count_from(search, place, size / 2);
    struct shift shift = {kind,
                          size >= PLAIN_EXCESS * table->slice_length &&
                              (double)late >= NEARLY_ALWAYS * (double)table->slices,
                          .level = size / 2};
    for (size_t i = table->slices - late; i < table->slices; i++)
        shift.total += row_of(search, search->sorted, place)[i];
    return shift;
}

/* Members that pause in the same slices, as the ranks that save a checkpoint do, own them together.
 */
static struct shift test_lone_pause(const struct search *search, size_t place)
{
    const struct time_table *table = search->table;
    const double *own = row_of(search, search->excess, place);
    double longest = row_of(search, search->sorted, place)[table->slices - 1];
    struct shift shift = make_shift(search, place, SHIFT_LONE, longest);
    double least = table->numbers ? table->slice_length
                                  : STALL_SHARE * table->slice_length * (double)table->slices;
    if (table->slices < MIN_REPEATS || shift.total < least ||
        longest < BURST_SIGMAS * search->sigma)
        return (struct shift){0};
    if (table->numbers && 2 * count_from(search, place, shift.level) > table->slices)
        return (struct shift){0};
    double level = longest / LONE_PAUSE_FACTOR;
    for (size_t i = 0; i < table->slices; i++)
        if (search->highest[i] >= level && own[i] < level)
            return (struct shift){0};
    return shift;
}

static struct shift test_member(struct search *search, size_t place)
{
    const struct time_table *table = search->table;
    double size = size_of_repeats(search, place), shifted = test_all_slices(search, place);
    if (shifted <= 0 && size > 0 && table->numbers)
        shifted = fmax(test_stretch(search, place, size / 2), test_period(search, place, size / 2));
    if (shifted > 0) {
        /* The t-test assumes noise that is about normal, which pauses by turns are not. */
        struct bursts bursts = count_bursts(search, place, shifted);
        if (bursts.others == 0 ||
            bursts.chance * fmax((double)bursts.owners, 1) < MAX_CHANCE_OF_TURNS)
            return make_shift(search, place, SHIFT_REPEATED, shifted);
    }
    bool is_plain = size >= PLAIN_EXCESS * table->slice_length;
    struct bursts bursts = size > BURST_SIGMAS * fmax(search->sigma, search->spread)
                               ? count_bursts(search, place, size)
                               : (struct bursts){0};
    double tables = fmax(table->looks / (double)table->members, 1);
    bool owns_bursts =
        bursts.own >= MIN_REPEATS && (bursts.chance * WAYS_TO_BE_LATE * tables < FALSE_ALARM_RATE ||
                                      (is_plain && bursts.others == 0));
    return owns_bursts || (is_plain && is_always_last(search, place))
               ? make_shift(search, place, SHIFT_REPEATED, size)
               : (struct shift){0};
}

static struct search search_make(const struct time_table *table)
{
    size_t cells = table->members * table->slices;
    struct search search = {table,
                            .excess = xcalloc(cells, sizeof(double)),
                            .sorted = xcalloc(cells, sizeof(double)),
                            .is_blank = xcalloc(cells, sizeof(bool)),
                            .highest = xcalloc(table->slices, sizeof(double)),
                            .scratch = xcalloc(table->members + table->slices, sizeof(double)),
                            .is_inside = xcalloc(table->slices, sizeof(bool))};
    /* Most jobs have no collections or loader at all, and then nobody needs a test. */
    size_t zeroes = 0;
    while (zeroes < cells && (table->cells[zeroes] == 0 || isnan(table->cells[zeroes])))
        zeroes++;
    for (size_t member = 0; zeroes < cells && member < table->members; member++)
        VEC_PUSH(search.members, member);
    return search;
}

static void search_free(struct search *search)
{
    VEC_FREE(search->members);
    free(search->excess);
    free(search->sorted);
    free(search->is_blank);
    free(search->highest);
    VEC_FREE(search->ranked);
    free(search->scratch);
    free(search->is_inside);
}

/* A lone pause is no noise, and must not hide a member that is steadily slow. Returns whether there
 * was one to blank out in `cells`, the table's own. */
static bool blank_lone_pauses(const struct search *search, double *cells)
{
    size_t slices = search->table->slices;
    bool is_any = false;
    for (size_t member = 0; member < search->members.count; member++) {
        struct shift lone = test_lone_pause(search, member);
        if (lone.kind == SHIFT_NONE || count_from(search, member, lone.level) >= MIN_REPEATS)
            continue;
        for (size_t i = member * slices; i < (member + 1) * slices; i++)
            cells[i] = search->excess[i] >= lone.level ? NAN : cells[i];
        is_any = true;
    }
    return is_any;
}

/* Slow members add to the noise that the others are held to, so the rest are tested again. */
struct shift *significance_test(const struct time_table *table)
{
    struct shift *shifts = xcalloc(table->members, sizeof *shifts);
    struct time_table copy = *table;
    size_t size = table->members * table->slices * sizeof(double);
    copy.cells = memcpy(xmalloc(size), table->cells, size);
    struct search search = search_make(&copy);
    for (size_t round = 0, before = 0;
         round < MAX_ROUNDS && search.members.count > 1 && search.members.count != before;
         round++) {
        before = search.members.count;
        measure_excess(&search);
        if (round == 0 && blank_lone_pauses(&search, copy.cells))
            measure_excess(&search);
        for (size_t place = 0; place < before; place++)
            shifts[search.members.items[place]] = test_member(&search, place);
        size_t left = 0;
        VEC_EACH (member, search.members)
            left += shifts[*member].kind != SHIFT_REPEATED;
        /* With each round the baseline sinks, and in the end all but the fastest would be slow. */
        if (round > 0 && 2 * left < table->members)
            VEC_EACH (member, search.members)
                shifts[*member] = (struct shift){0};
        VEC_KEEP(member, search.members, shifts[*member].kind != SHIFT_REPEATED);
    }
    search_free(&search);
    free(copy.cells);
    return shifts;
}

struct shift *significance_test_lone_pauses(const struct time_table *table)
{
    struct shift *shifts = xcalloc(table->members, sizeof *shifts);
    struct search search = search_make(table);
    if (search.members.count > 1)
        measure_excess(&search);
    for (size_t member = 0; search.members.count > 1 && member < table->members; member++)
        shifts[member] = test_lone_pause(&search, member);
    search_free(&search);
    return shifts;
}

struct shift *significance_test_majority(const struct time_table *table, double fast_share)
{
    struct shift *shifts = xcalloc(table->members, sizeof *shifts);
    struct time_table mirrored = *table;
    mirrored.cells = xcalloc(table->members * table->slices, sizeof(double));
    for (size_t i = 0; i < table->members * table->slices; i++)
        mirrored.cells[i] = -table->cells[i];
    struct search search = search_make(&mirrored);
    double fast = 0, lead = 0;
    if (search.members.count > 2)
        measure_excess(&search);
    for (size_t member = 0; search.members.count > 2 && member < table->members; member++) {
        shifts[member].level = test_all_slices(&search, member);
        fast += shifts[member].level > 0;
        lead += shifts[member].level;
    }
    bool are_enough = fast > 0 && fast >= fast_share * (double)table->members;
    for (size_t member = 0; member < table->members; member++)
        shifts[member] = are_enough && shifts[member].level <= 0
                             ? (struct shift){SHIFT_REPEATED, .level = lead / fast / 2,
                                              .total = lead / fast * (double)table->slices}
                             : (struct shift){0};
    search_free(&search);
    free(mirrored.cells);
    return shifts;
}
