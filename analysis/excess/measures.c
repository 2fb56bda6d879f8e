#include "analysis/excess/measures.h"

#include <math.h>

static const enum measure host_measures[HOST_MEASURE_COUNT] = {MEASURE_INPUT, MEASURE_GC,
                                                               MEASURE_HOST, MEASURE_LAUNCHING};

struct measures measures_make(const struct step_set *set, const int64_t *host_times)
{
    size_t steps = set->table->judged.count;
    return (struct measures){set, host_times, set->alignment->job->ranks.count, steps,
                             .step_length =
                                 fmax((double)set->usual_time / fmax((double)steps, 1), 1)};
}

static double time_in(const interval_set *spans, const struct step_span *span)
{
    return (double)(span->host.end - span->host.start - intervals_uncovered(spans, span->host));
}

/* A collection inside the loader counts as a collection, as it does in the replay. */
static double time_in_loader(const struct activity *activity, const struct step_span *span)
{
    const interval_set *input = &activity->input;
    int64_t time = 0;
    for (size_t i = VEC_PARTITION(load, *input, load->end <= span->host.start);
         i < input->count && input->items[i].start < span->host.end; i++)
        time +=
            intervals_uncovered(&activity->garbage_collection,
                                (struct interval){max64(input->items[i].start, span->host.start),
                                                  min64(input->items[i].end, span->host.end)});
    return (double)time;
}

/* With no launches the replay has only gaps, and takes a wait that it cannot explain for one. */
static double host_time(const struct measures *measures, const struct activity *activity,
                        size_t index)
{
    const int64_t *parts = measures->set->cells[index].parts;
    if (!activity_has_launches(activity))
        return (double)parts[PART_IDLE] + (double)parts[PART_INPUT];
    return measures->host_times[index] == UNKNOWN ? NAN : (double)measures->host_times[index];
}

/* Unlike fmax, this keeps a NAN. */
static double at_least_zero(double time)
{
    return time < 0 ? 0 : time;
}

double measure_at(const struct measures *measures, enum measure measure, int rank_index,
                  size_t step)
{
    const struct step_set *set = measures->set;
    size_t in_table = set->table->judged.items[step];
    size_t index = step_set_index(set, rank_index, in_table);
    const int64_t *parts = set->cells[index].parts;
    const struct activity *activity = &set->alignment->job->ranks.items[rank_index].activity;
    const struct step_span *span = step_table_span(set->table, rank_index, in_table);
    if (!step_set_is_comparable(set, rank_index, in_table))
        return NAN;
    for (size_t i = 0; measures->host_cells && i < HOST_MEASURE_COUNT; i++)
        if (measure == host_measures[i])
            return measures->host_cells[index].times[i];
    switch (measure) {
    case MEASURE_WORK:
        return (double)parts[PART_COMPUTE] + (double)parts[PART_COPIES];
    case MEASURE_INPUT:
        return time_in_loader(activity, span);
    case MEASURE_GC:
        return time_in(&activity->garbage_collection, span);
    case MEASURE_HOST:
        return host_time(measures, activity, index);
    case MEASURE_LAUNCHING:
        return at_least_zero(host_time(measures, activity, index) -
                             time_in(&activity->garbage_collection, span) -
                             (activity_has_launches(activity) ? time_in_loader(activity, span)
                                                              : (double)parts[PART_INPUT]));
    case MEASURE_OVERLAP:
        return (double)set->cells[index].communication - (double)parts[PART_WAIT] -
               (double)parts[PART_TRANSFER] - (double)parts[PART_UNMATCHED];
    case MEASURE_OWN:
        return (double)breakdown_own_time(&set->cells[index]);
    case MEASURE_WAIT:
        return (double)parts[PART_WAIT];
    case MEASURE_TRANSFER:
        return (double)parts[PART_TRANSFER];
    case MEASURE_UNMATCHED:
        return (double)parts[PART_UNMATCHED];
    case MEASURE_COPIES:
        return (double)parts[PART_COPIES];
    case MEASURE_IDLE:
        return (double)parts[PART_IDLE];
    case MEASURE_STARVED:
        return (double)parts[PART_INPUT];
    }
    return NAN;
}

struct host_cell measure_host_cell(const struct measures *measures, int rank_index, size_t step)
{
    struct host_cell cell;
    for (size_t i = 0; i < HOST_MEASURE_COUNT; i++)
        cell.times[i] = measure_at(measures, host_measures[i], rank_index, step);
    return cell;
}

double measure_mean(const struct measures *measures, enum measure measure, int rank_index)
{
    double sum = 0, count = 0;
    for (size_t step = 0; step < measures->steps; step++) {
        double time = measure_at(measures, measure, rank_index, step);
        sum += isnan(time) ? 0 : time;
        count += !isnan(time);
    }
    return sum / fmax(count, 1);
}

double *measure_baseline(const struct measures *measures, enum measure measure,
                         const int_vec *ranks)
{
    double *baseline = xcalloc(measures->steps, sizeof *baseline),
           *times = xcalloc(ranks->count, sizeof *times);
    for (size_t step = 0; step < measures->steps; step++) {
        size_t count = 0;
        VEC_EACH (rank_index, *ranks) {
            times[count] = measure_at(measures, measure, *rank_index, step);
            count += !isnan(times[count]);
        }
        baseline[step] = count ? stats_lower_median(times, count) : NAN;
    }
    free(times);
    return baseline;
}

double *measure_excess(const struct measures *measures, enum measure measure, int rank_index,
                       const int_vec *peers)
{
    double *excess = measure_baseline(measures, measure, peers);
    for (size_t step = 0; step < measures->steps; step++) {
        excess[step] = measure_at(measures, measure, rank_index, step) - excess[step];
        excess[step] = isnan(excess[step]) ? 0 : excess[step];
    }
    return excess;
}

double measure_loss_by_turns(const struct measures *measures)
{
    size_t steps = measures->steps;
    double *worst = xcalloc(steps, sizeof *worst), *row = xcalloc(steps, sizeof *row);
    VEC_EACH (group, measures->set->peers.groups[PEERS_IN_JOB].members) {
        double *baseline = measure_baseline(measures, MEASURE_OWN, group);
        VEC_EACH (rank_index, *group) {
            size_t known = 0;
            for (size_t step = 0; step < steps; step++) {
                row[known] = measure_at(measures, MEASURE_OWN, *rank_index, step) - baseline[step];
                known += !isnan(row[known]);
            }
            double usual = stats_lower_median(row, known);
            for (size_t step = 0; step < steps; step++)
                worst[step] =
                    fmax(worst[step], measure_at(measures, MEASURE_OWN, *rank_index, step) -
                                          baseline[step] - usual);
        }
        free(baseline);
    }
    double total = stats_sum(worst, steps);
    free(worst);
    free(row);
    return total;
}

int64_t to_time(double ns)
{
    return isnan(ns) ? UNKNOWN : llround(stats_clamp(ns, -(double)MAX_TIME, (double)MAX_TIME));
}
