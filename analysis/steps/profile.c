#include "analysis/steps/profile.h"

#include <math.h>

#include "base/stats.h"
#include "trace/json/json.h"

#define SAMPLE_SIZE 15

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
        VEC_PUSH(median, (struct usage){stats_median(times, count), stats_median(counts, count),
                                        stats_median(sizes, sized)});
    }
    for (size_t i = 0; i < count; i++)
        VEC_FREE(profiles[i]);
    free(times);
    return median;
}

profile profile_typical(struct names *names, const struct job *job, const struct step_table *table,
                        const int_vec *rank_indices, const index_vec *steps)
{
    profile profiles[SAMPLE_SIZE];
    size_t count = rank_indices->count < SAMPLE_SIZE ? rank_indices->count : SAMPLE_SIZE;
    for (size_t i = 0; i < count; i++) {
        int rank_index = rank_indices->items[rank_indices->count * i / count];
        profiles[i] = profile_of(names, &job->ranks.items[rank_index], table, rank_index, steps);
    }
    return profile_median(profiles, count, names_count(names));
}

struct evidence evidence_of(const struct names *names, size_t name, const profile *own,
                            const profile *other)
{
    return (struct evidence){profile_kind(names, name),
                             json_unescape(text_after(names_get(names, name), 1)),
                             profile_get(own, name), profile_get(other, name)};
}

static int by_falling_change(const void *a, const void *b)
{
    const struct evidence *left = a, *right = b;
    int order =
        COMPARE(fabs(right->own.time - right->other.time), fabs(left->own.time - left->other.time));
    return order ? order : strcmp(left->name, right->name);
}

evidence_vec evidence_of_changes(const struct names *names, const profile *own,
                                 const profile *other, unsigned kinds, double least, size_t most)
{
    evidence_vec evidence = {0};
    for (size_t name = 0; name < names_count(names); name++)
        if (kinds >> profile_kind(names, name) & 1 &&
            fabs(profile_get(own, name).time - profile_get(other, name).time) > least)
            VEC_PUSH(evidence, evidence_of(names, name, own, other));
    VEC_SORT(evidence, by_falling_change);
    while (evidence.count > most)
        free(evidence.items[--evidence.count].name);
    return evidence;
}

double evidence_size_ratio(const struct evidence *evidence)
{
    bool known = evidence->own.log_size > 0 && evidence->other.log_size > 0;
    return known ? exp(fmin(evidence->own.log_size - evidence->other.log_size, 64)) : NAN;
}

void evidence_scale(evidence_vec *evidence, double factor)
{
    VEC_EACH (item, *evidence) {
        item->own.time *= factor;
        item->own.count *= factor;
        item->other.time *= factor;
        item->other.count *= factor;
    }
}

void evidence_free(evidence_vec *evidence)
{
    VEC_EACH (line, *evidence)
        free(line->name);
    VEC_FREE(*evidence);
}
