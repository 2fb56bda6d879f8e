#include "analysis/steps/step_table.h"

#include <inttypes.h>

#include "analysis/steps/infer_steps.h"
#include "analysis/steps/marks.h"

#define FEWEST_COLLECTIVES 3
#define FEWEST_STEPS 3

#define STEPS_TO_SPARE_WARM_UP 6
/* Without steps: ranks start at different times, which the first few collectives absorb. */
#define WARM_UP_COLLECTIVES 4
#define COLLECTIVES_TO_SPARE_WARM_UP 12
/* A first or last step that differs from all others by this factor is an edge of the window. */
#define RAGGED 1.15
#define LOPSIDED 5       /* usual steps, by which one rank's step outlasts another's */
#define HIATUS 10        /* usual steps */
#define HIATUS_SHARE 0.2 /* of the judged time */

const char *step_source_name(enum step_source source)
{
    static const char *const names[] = {STEP_SOURCES(AS_NAME)};
    return names[source];
}

static struct stay *stays_of(struct timetable *table, size_t slot)
{
    return &table->stays[slot * table->periods.count];
}

static void make_room(struct timetable *table, const struct job *job, enum step_source source)
{
    table->source = source;
    table->stays = xcalloc(job->ranks.count * table->periods.count, sizeof *table->stays);
}

/* When the host asked for the last call that had started by then. */
static int64_t host_time_at(const struct digest *digest, int64_t time)
{
    const call_vec *calls = digest->calls.count ? &digest->calls : &digest->exchanges;
    size_t begun = VEC_PARTITION(call, *calls, call->start < time);
    if (begun && !digest_knows_issue(digest, &calls->items[begun - 1]) &&
        activity_has_launches(&digest->activity))
        return UNKNOWN;
    return begun ? calls->items[begun - 1].issued : digest->window.start;
}

/* Empty if it is not known. */
static struct interval host_time_during(const struct digest *digest, struct interval time)
{
    struct interval host = {host_time_at(digest, time.start), host_time_at(digest, time.end)};
    return host.start == UNKNOWN || host.end == UNKNOWN ? (struct interval){0} : host;
}

static struct interval span_of_calls(const struct digest *digest)
{
    struct interval span = {INT64_MAX, INT64_MIN};
    VEC_EACH (call, digest->calls)
        span = (struct interval){min64(span.start, call->start), max64(span.end, call->end)};
    VEC_EACH (call, digest->exchanges)
        span = (struct interval){min64(span.start, call->start), max64(span.end, call->end)};
    return span;
}

/* For a rank with no marks of its own: the same stretch of time, if it was traced throughout. */
static struct stay stay_during(const struct digest *digest, struct interval traced,
                               struct interval time)
{
    int64_t margin = (time.end - time.start) / 10;
    if (traced.start > time.start + margin || traced.end < time.end - margin)
        return (struct stay){0};
    return (struct stay){time, host_time_during(digest, time)};
}

static void place_marks(struct timetable *table, const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    mark_vec *marks = marks_find(alignment);
    int64_vec keys = {0};
    VEC_RESERVE(keys, 1);
    size_t model = 0;
    for (size_t slot = job->ranks.count; slot--;) {
        model = marks[slot].count ? slot : model;
        VEC_EACH (mark, marks[slot])
            VEC_PUSH(keys, mark->key);
    }
    keys.count = sort_distinct64(keys.items, keys.count);
    VEC_EACH (key, keys)
        VEC_PUSH(table->periods, (struct period){.number = mark_number(*key)});
    make_room(table, job, STEPS_MARKED);
    for (size_t slot = 0; slot < job->ranks.count; slot++)
        VEC_EACH (mark, marks[slot])
            stays_of(table, slot)[VEC_PARTITION(key, keys, *key < mark->key)] = mark->stay;
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        const struct digest *digest = &job->ranks.items[slot];
        for (size_t i = 0; marks[slot].count == 0 && i < keys.count; i++)
            stays_of(table, slot)[i] =
                stay_during(digest, digest->window, stays_of(table, model)[i].device);
        VEC_FREE(marks[slot]);
    }
    free(marks);
    VEC_FREE(keys);
}

static bool is_mostly_silent(const struct digest *digest, struct interval time)
{
    int64_t silent = intervals_uncovered(&digest->compute, time);
    const call_vec *const lists[] = {&digest->calls, &digest->exchanges};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t at = VEC_PARTITION(call, *lists[i], call->start < time.start);
        for (; silent > 0 && at < lists[i]->count && lists[i]->items[at].start < time.end; at++)
            silent -= max64(lists[i]->items[at].end, lists[i]->items[at].start) -
                      lists[i]->items[at].start;
    }
    return silent > (time.end - time.start) / 2;
}

/* What looks like a long step in which no rank does anything is the time between two windows. */
static void drop_gaps(struct timetable *table, const struct job *job, const int64_vec *ends)
{
    int64_vec lengths = {0};
    for (size_t i = 1; i < ends->count; i++)
        VEC_PUSH(lengths, ends->items[i] - ends->items[i - 1]);
    int64_t usual = lower_median64(lengths.items, lengths.count);
    for (size_t i = 1; i < ends->count; i++) {
        struct interval time = {ends->items[i - 1], ends->items[i]};
        bool is_gap = (time.end - time.start) / 2 > usual;
        for (size_t slot = 0; is_gap && slot < job->ranks.count; slot++)
            is_gap = is_mostly_silent(&job->ranks.items[slot], time);
        for (size_t slot = 0; is_gap && slot < job->ranks.count; slot++)
            stays_of(table, slot)[i - 1] = (struct stay){0};
    }
    VEC_FREE(lengths);
}

static bool infer_steps(struct timetable *table, const struct alignment *alignment, int64_t since)
{
    const struct job *job = alignment->job;
    int64_vec ends = rhythm_find(alignment, since);
    if (ends.count == 0)
        return false;
    for (size_t i = 1; i < ends.count; i++)
        VEC_PUSH(table->periods, (struct period){.number = (int64_t)i});
    make_room(table, job, STEPS_INFERRED);
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        const struct digest *digest = &job->ranks.items[slot];
        struct interval traced = span_of_calls(digest);
        for (size_t i = 1; i < ends.count; i++)
            stays_of(table, slot)[i - 1] =
                stay_during(digest, traced, (struct interval){ends.items[i - 1], ends.items[i]});
    }
    drop_gaps(table, job, &ends);
    VEC_FREE(ends);
    return true;
}

/* The latest stretch in which all kernels were recorded, unless it was cut short. */
static struct interval latest_sample(const struct job *job, struct interval span)
{
    interval_set unsampled = {0}, sampled = {0};
    VEC_EACH (digest, job->ranks)
        intervals_unite(&unsampled, &digest->unsampled);
    if (unsampled.count)
        intervals_add_gaps(&sampled, &unsampled, span);
    int64_vec lengths = {0};
    VEC_EACH (part, sampled)
        VEC_PUSH(lengths, part->end - part->start);
    int64_t usual = median64(lengths.items, lengths.count);
    VEC_EACH (part, sampled)
        span = part->end - part->start >= usual / 2 ? *part : span;
    VEC_FREE(lengths);
    VEC_FREE(unsampled);
    VEC_FREE(sampled);
    return span;
}

static void take_as_one(struct timetable *table, const struct job *job, const arrival_vec *arrivals,
                        size_t first, const struct rank_waits *waits)
{
    struct interval span = {INT64_MAX, INT64_MIN};
    for (size_t i = first; i < arrivals->count; i++) {
        const struct arrival *arrival = &arrivals->items[i];
        span.start = min64(span.start, arrival->time - arrival_skew(arrival));
        span.end = max64(span.end, arrival->time + max64(arrival_transfer(arrival), 1));
    }
    VEC_PUSH(table->periods, (struct period){.number = UNKNOWN});
    make_room(table, job, STEPS_NONE);
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        if (waits[slot].takes_part) {
            span.start = max64(span.start, job->ranks.items[slot].window.start);
            span.end = min64(span.end, job->ranks.items[slot].window.end + 1);
        }
    }
    span = arrivals->count ? latest_sample(job, span) : span;
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        const struct digest *digest = &job->ranks.items[slot];
        struct interval host = host_time_during(digest, span);
        host = host.end > host.start ? host : span;
        table->stays[slot] = arrivals->count ? (struct stay){span, host}
                                             : (struct stay){digest->window, digest->window};
    }
}

static void count_stay(struct period *period, size_t slot, int64_t length)
{
    period->shortest = period->ranks++ ? min64(period->shortest, length) : length;
    period->length += (length - period->length) / (int64_t)period->ranks;
    if (length > period->longest) {
        period->longest = length;
        period->longest_slot = slot;
    }
}

/* A rank in no matched collective has a clock and steps that nothing vouches for. */
static void sum_up(struct timetable *table, const struct job *job, const struct rank_waits *waits,
                   bool anything_matched)
{
    VEC_EACH (period, table->periods)
        period->follows = period > table->periods.items;
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        struct stay *stay = stays_of(table, slot);
        int64_t reached = INT64_MIN;
        bool was_present = false;
        VEC_EACH (period, table->periods) {
            if (!stay_is_present(stay) || stay->device.start < reached)
                *stay = (struct stay){.device = {reached, reached}};
            if (stay_is_present(stay) && (waits[slot].takes_part || !anything_matched)) {
                period->follows &= !was_present || stay->device.start == reached;
                count_stay(period, slot, stay->device.end - stay->device.start);
            }
            was_present = stay_is_present(stay);
            reached = stay++->device.end;
        }
    }
}

size_t timetable_period_at(const struct timetable *table, size_t slot, int64_t time)
{
    struct {
        const struct stay *items;
        size_t count;
    } stays = {timetable_stay(table, slot, 0), table->periods.count};
    size_t over = VEC_PARTITION(stay, stays, stay->device.end <= time);
    return over < stays.count && stays.items[over].device.start <= time ? over : NO_PERIOD;
}

/* Whether the step is longer, or else shorter, than all that lie inside the window. */
static bool stands_out(const struct timetable *table, size_t edge, bool is_longer)
{
    const index_vec *judged = &table->judged;
    double own = (double)table->periods.items[judged->items[edge]].length;
    size_t alike = 0;
    for (size_t i = 1; i + 1 < judged->count; i++) {
        double other = (double)table->periods.items[judged->items[i]].length;
        alike += is_longer ? own <= RAGGED * other : own * RAGGED >= other;
    }
    return judged->count > FEWEST_STEPS && alike == 0;
}

static void drop_first(struct timetable *table)
{
    for (size_t index = 0; index <= table->judged.items[0]; index++)
        table->periods.items[index].is_start_up |=
            index == table->judged.items[0] || table->periods.items[index].number < WARM_UP_STEPS;
    memmove(table->judged.items, table->judged.items + 1, --table->judged.count * sizeof(size_t));
    table->warm_up++;
}

static void drop_edges(struct timetable *table)
{
    index_vec *judged = &table->judged;
    const struct period *periods = table->periods.items;
    while (table->source == STEPS_MARKED &&
           judged->count + table->warm_up >= STEPS_TO_SPARE_WARM_UP &&
           periods[judged->items[0]].number < WARM_UP_STEPS && table->warm_up < WARM_UP_STEPS)
        drop_first(table);
    if (!table->warm_up && stands_out(table, 0, true))
        drop_first(table);
    judged->count -= stands_out(table, judged->count - 1, false);
}

/* A long stay that no rank waits for in the step before or after holds up nobody. It is a clock
 * that was stepped, or work at the window's edge, and would make all else look small. */
static void drop_lopsided(struct timetable *table, struct job *job)
{
    int64_vec lengths = {0};
    VEC_EACH (index, table->judged)
        VEC_PUSH(lengths, table->periods.items[*index].shortest);
    int64_t usual = median64(lengths.items, lengths.count);
    size_t kept = 0, dropped = 0;
    VEC_EACH (index, table->judged) {
        const struct period *period = &table->periods.items[*index];
        int64_t excess = period->longest - period->shortest;
        bool stays = excess / LOPSIDED <= usual || table->judged.count - dropped < FEWEST_STEPS ||
                     (*index > 0 && period[-1].longest > excess / 2) ||
                     (*index + 1 < table->periods.count && period[1].longest > excess / 2);
        /* A rank that is briefly descheduled after the job's last collective is no news. */
        bool is_ragged_end = job->run && period == &VEC_LAST(table->periods) && excess < SECOND;
        if (stays)
            table->judged.items[kept++] = *index;
        else if (dropped++ == 0 && !is_ragged_end)
            WARN(&job->warnings,
                 "%s: step %" PRId64 " takes %s here and %s on another rank, and nobody waits for "
                 "it. Such steps are not judged%s.",
                 digest_path(&job->ranks.items[period->longest_slot]), period->number,
                 format_duration(period->longest).text, format_duration(period->shortest).text,
                 job->run ? "" : "; a clock may have been stepped");
    }
    table->judged.count = kept;
    VEC_FREE(lengths);
}

/* A clock that is stepped on all ranks at once looks like a pause of the whole job, in one step or
 * across the edge of two. Either would make all else look small. */
static void drop_hiatus(struct timetable *table, struct job *job, const arrival_vec *arrivals)
{
    const struct period *periods = table->periods.items;
    int64_vec lengths = {0};
    double time = 0, waited = 0;
    VEC_EACH (index, table->judged) {
        VEC_PUSH(lengths, periods[*index].length);
        time += (double)periods[*index].length;
    }
    int64_t usual = lower_median64(lengths.items, lengths.count), longest = 0;
    size_t first = NO_PERIOD, last = 0;
    VEC_FREE(lengths);
    VEC_EACH (index, table->judged) {
        if (periods[*index].longest / HIATUS > usual) {
            first = first == NO_PERIOD ? *index : first;
            last = *index;
            longest = max64(longest, periods[*index].longest);
        }
    }
    if (longest < SECOND || (double)longest < HIATUS_SHARE * time || last - first > 1 ||
        table->judged.count <= FEWEST_STEPS + last - first)
        return;
    VEC_EACH (arrival, *arrivals) {
        size_t index = timetable_period_of(table, arrival);
        waited += index >= first && index <= last + 1 ? (double)arrival_skew(arrival) : 0;
    }
    bool stays = waited > (double)longest / 2;
    WARN(&job->warnings,
         "%s: step %" PRId64 " takes %s, against the usual %s: the job paused, or a clock was "
         "stepped. %s.",
         digest_path(&job->ranks.items[periods[first].longest_slot]), periods[first].number,
         format_duration(longest).text, format_duration(usual).text,
         stays ? "That weighs on the averages" : "No rank is late for it, so it is not judged");
    VEC_KEEP(index, table->judged, stays || *index < first || *index > last);
}

static void find_unsampled(struct timetable *table, const struct job *job)
{
    for (size_t slot = 0; table->source != STEPS_NONE && slot < job->ranks.count; slot++) {
        const interval_set *unsampled = &job->ranks.items[slot].unsampled;
        for (size_t i = 0; unsampled->count && i < table->periods.count; i++) {
            const struct stay *stay = timetable_stay(table, slot, i);
            struct interval time = stay->host.end > stay->host.start ? stay->host : stay->device;
            table->periods.items[i].is_unsampled |=
                intervals_uncovered(unsampled, time) < time.end - time.start;
        }
    }
}

/* In the step after, CUPTI is starting, and the GPU may be at work that was not recorded. */
static bool is_sampled(const struct timetable *table, const struct period *period)
{
    return !period->is_unsampled && !(period > table->periods.items && period[-1].is_unsampled);
}

static void choose_judged(struct timetable *table, struct job *job, const arrival_vec *arrivals,
                          const struct step_range *range)
{
    size_t most_ranks = 1, well_attended = 0;
    VEC_EACH (arrival, *arrivals) {
        size_t index = timetable_period_of(table, arrival);
        if (index != NO_PERIOD)
            table->periods.items[index].arrivals++;
    }
    VEC_EACH (period, table->periods) {
        period->chosen = step_range_has(range, period->number);
        period->judged = period->chosen && period->ranks &&
                         (period->arrivals || !arrivals->count) && is_sampled(table, period);
        table->unsampled += period->chosen && period->is_unsampled && table->source == STEPS_MARKED;
        most_ranks = period->judged && period->ranks > most_ranks ? period->ranks : most_ranks;
    }
    VEC_EACH (period, table->periods)
        well_attended += period->judged && period->ranks == most_ranks;
    VEC_EACH (period, table->periods) {
        if (period->judged && (period->ranks == most_ranks || well_attended < FEWEST_STEPS))
            VEC_PUSH(table->judged, period - table->periods.items);
        period->judged = false;
    }
    if (!range->given && table->judged.count)
        drop_edges(table);
    if (arrivals->count && table->judged.count)
        drop_lopsided(table, job);
    if (!job->run && !range->given && arrivals->count && table->judged.count)
        drop_hiatus(table, job, arrivals);
    VEC_EACH (index, table->judged)
        table->periods.items[*index].judged = true;
}

/* With step marks, only what lies in a step is training; the rest is set-up and tear-down. */
static bool has_marks(const struct job *job, const arrival_vec *arrivals, bool must_have)
{
    size_t in_steps = 0, marks = 0;
    VEC_EACH (arrival, *arrivals)
        in_steps += arrival->collective->step != UNKNOWN;
    VEC_EACH (digest, job->ranks)
        marks += digest->steps.count;
    return marks &&
           (must_have || in_steps >= FEWEST_COLLECTIVES || arrivals->count < FEWEST_COLLECTIVES);
}

void timetable_make(struct timetable *table, const struct alignment *alignment,
                    const arrival_vec *arrivals, const struct rank_waits *waits,
                    const struct step_range *range)
{
    const struct job *job = alignment->job;
    *table = (struct timetable){0};
    bool spare_start = job->run && arrivals->count >= COLLECTIVES_TO_SPARE_WARM_UP;
    size_t first = spare_start ? WARM_UP_COLLECTIVES + arrivals->count / 20 : 0;
    if (has_marks(job, arrivals, range->given))
        place_marks(table, alignment);
    else if (!infer_steps(table, alignment, first ? arrivals->items[first - 1].time : INT64_MIN))
        take_as_one(table, job, arrivals, first, waits);
    find_unsampled(table, job);
    sum_up(table, job, waits, arrivals->count > 0);
    choose_judged(table, alignment->job, arrivals, range);
}

void timetable_free(struct timetable *table)
{
    VEC_FREE(table->periods);
    VEC_FREE(table->judged);
    free(table->stays);
}
