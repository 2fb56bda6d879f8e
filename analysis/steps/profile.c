#include "analysis/steps/profile.h"

#include <math.h>

#include "trace/json/json.h"

struct sum {
    double time, count, log_size, sized;
};

profile profile_of(struct names *names, const struct rank_summary *summary,
                   const struct step_table *table, size_t rank_index, const index_vec *steps)
{
    const struct activity *activity = &summary->activity;
    struct sum *sums = xcalloc(names_count(&activity->names), sizeof *sums);
    double present = 0;
    VEC_EACH (step, *steps) {
        const struct step_span *span = step_table_span(table, rank_index, *step);
        size_t at = VEC_PARTITION(total, activity->totals, total->time < span->host.start);
        for (; at < activity->totals.count && activity->totals.items[at].time < span->host.end;
             at++) {
            const struct name_total *total = &activity->totals.items[at];
            struct sum *sum = &sums[total->name];
            *sum = (struct sum){sum->time + (double)total->duration, sum->count + total->count,
                                sum->log_size + total->log_size, sum->sized + total->sized};
        }
        present += span->host.end > span->host.start;
    }
    profile usages = {0};
    for (size_t own = 0; present > 0 && own < names_count(&activity->names); own++) {
        const struct sum *sum = &sums[own];
        size_t name = names_intern(names, names_get(&activity->names, own));
        while (usages.count <= name)
            VEC_PUSH(usages, (struct usage){0});
        usages.items[name] = (struct usage){sum->time / present, sum->count / present,
                                            sum->log_size / fmax(sum->sized, 1)};
    }
    free(sums);
    return usages;
}

static int compare_double(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}

static double median_of(double *values, size_t count)
{
    sort_array(values, count, sizeof *values, compare_double);
    return count ? (values[(count - 1) / 2] + values[count / 2]) / 2 : 0;
}

profile profile_median(profile *profiles, size_t count, size_t name_count)
{
    profile median = {0};
    double *times = xcalloc(3 * count, sizeof *times), *counts = times + count,
           *sizes = counts + count;
    for (size_t name = 0; name < name_count; name++) {
        size_t sized = 0;
        for (size_t i = 0; i < count; i++) {
            struct usage usage = profile_get(&profiles[i], name);
            times[i] = usage.time;
            counts[i] = usage.count;
            sizes[sized] = usage.log_size;
            sized += usage.log_size > 0;
        }
        VEC_PUSH(median, (struct usage){median_of(times, count), median_of(counts, count),
                                        median_of(sizes, sized)});
    }
    for (size_t i = 0; i < count; i++)
        VEC_FREE(profiles[i]);
    free(times);
    return median;
}

struct evidence evidence_of(const struct names *names, size_t name, const profile *own,
                            const profile *other)
{
    return (struct evidence){profile_kind(names, name),
                             json_unescape(text_after(names_get(names, name), 1)),
                             profile_get(own, name), profile_get(other, name)};
}

double evidence_size_ratio(const struct evidence *evidence)
{
    bool known = evidence->own.log_size > 0 && evidence->other.log_size > 0;
    return known ? exp(fmin(evidence->own.log_size - evidence->other.log_size, 64)) : NAN;
}

void evidence_free(evidence_vec *evidence)
{
    VEC_EACH (line, *evidence)
        free(line->name);
    VEC_FREE(*evidence);
}
