/* Detects pauses in the steps whose kernels light detail did not record. Those steps show neither
 * who waits nor for what, so only the stacks can tell, and without them there is no finding. */
#include <math.h>

#include "analysis/findings/detector.h"
#include "analysis/findings/locate.h"
#include "analysis/steps/unjudged.h"

struct rank_pauses {
    double lost, count, steps; /* the last counts all that were looked at */
    struct site site;
    size_t line; /* equal for ranks that stand in the same one */
};

static struct rank_pauses pauses_of(const struct step_set *set, size_t rank_index)
{
    const struct rank_summary *summary = &set->alignment->job->ranks.items[rank_index];
    int64_t usual = unjudged_usual_step(set);
    int64_t *times = unjudged_host_times(set, rank_index, (struct interval){0});
    struct rank_pauses pauses = {0};
    interval_set spans[BOTH_SIDES] = {0};
    struct time_side sides[BOTH_SIDES] = {0};
    VEC_EACH (step, summary->steps) {
        int64_t time = times[step - summary->steps.items];
        enum side_index side = time > 2 * usual ? SIDE_OWN : SIDE_USUAL;
        if (time == 0)
            continue;
        intervals_add(&spans[side], step->start, step->end);
        sides[side].step_count++;
        pauses.lost += side == SIDE_OWN ? (double)(time - usual) : 0;
    }
    pauses.count = (double)sides[SIDE_OWN].step_count;
    pauses.steps = pauses.count + (double)sides[SIDE_USUAL].step_count;
    for (enum side_index side = 0; side < BOTH_SIDES; side++)
        side_add_spans(&sides[side], summary, spans[side]);
    if (pauses.count > 0 && pauses.count < pauses.steps)
        pauses.site = site_examine(sides, CAUSE_HOST, pauses.lost / pauses.count);
    for (enum side_index side = 0; side < BOTH_SIDES; side++)
        side_free(&sides[side]);
    free(times);
    return pauses;
}

static bool is_plain_cause(const struct rank_pauses *pauses)
{
    return site_cause(&pauses->site, CAUSE_HOST) != CAUSE_HOST ||
           pauses->site.where.thread == IN_OTHER_THREAD;
}

/* A rank that waits for another does so in a line in which it waits for its GPU in every step. */
static bool may_be_the_cause(const struct rank_pauses *pauses, const struct step_set *set)
{
    const struct where *where = &pauses->site.where;
    return where->outcome == WHERE_FOUND &&
           (is_plain_cause(pauses) ||
            where->tally.time[SIDE_USUAL] < MIN_GAIN * (double)unjudged_usual_step(set)) &&
           !where->is_in_model;
}

/* Numbers the lines from 1, and returns how many ranks stand in each. The caller frees it. */
static size_t *group_by_line(struct rank_pauses *all, size_t count, const struct step_set *set)
{
    struct names lines = {0};
    size_t *sizes = xcalloc(count + 1, sizeof *sizes);
    for (struct rank_pauses *pauses = all; pauses < all + count; pauses++) {
        if (!may_be_the_cause(pauses, set))
            continue;
        const struct where *where = &pauses->site.where;
        struct location at = stacks_location(&where->tree.stacks, where->frame);
        char *key = xformat("%.*s:%d", (int)at.file.length, at.file.bytes, at.line);
        pauses->line = names_intern(&lines, text_of(key)) + 1;
        sizes[pauses->line]++;
        free(key);
    }
    names_free(&lines);
    return sizes;
}

/* One that saves or loads; or else one of the fewest that stand in one line. NULL if that is a tie.
 */
static struct rank_pauses *choose_cause(struct rank_pauses *all, size_t count, const size_t *sizes)
{
    struct rank_pauses *best = NULL;
    bool is_tied = false;
    for (struct rank_pauses *pauses = all; pauses < all + count; pauses++) {
        if (!pauses->line || (best && pauses->line == best->line))
            continue;
        int order = !best ? 1
                    : is_plain_cause(pauses) != is_plain_cause(best)
                        ? COMPARE(is_plain_cause(pauses), is_plain_cause(best))
                        : COMPARE(sizes[best->line], sizes[pauses->line]);
        is_tied = order == 0 || (is_tied && order < 0);
        best = order > 0 ? pauses : best;
    }
    return is_tied ? NULL : best;
}

/* Frequent pauses fall in the sampled steps too, and have a finding from there. */
static bool is_news(const struct detector_input *input, double lost_per_step)
{
    double explained = 0;
    VEC_EACH (finding, *input->earlier)
        if (finding->kind == FINDING_STALL || finding->kind == FINDING_GC ||
            finding->kind == FINDING_INPUT)
            explained += (double)finding->gain.value / (double)input->measures->steps;
    return 2 * explained < lost_per_step;
}

static void describe(struct finding *finding, const struct measures *measures,
                     struct rank_pauses *cause, double lost_per_step)
{
    double lost = lost_per_step * (double)measures->steps;
    double error = lost * fmin(1 / sqrt(cause->count) + MODEL_ERROR_OF_GAIN, 1);
    finding->gain = (struct gain){to_time(lost), to_time(lost - error), to_time(lost + error),
                                  GAIN_BY_STEPS, xcalloc(measures->steps, sizeof(double))};
    finding->unsampled_steps = (size_t)cause->steps;
    finding->count = cause->count;
    finding->usual = unjudged_usual_step(measures->set);
    finding->own = finding->usual + to_time(cause->lost / cause->count);
    finding->cause = site_cause(&cause->site, CAUSE_HOST);
    VEC_PUSH(finding->sites, cause->site);
    cause->site = (struct site){0};
}

bool unsampled_stall_detect(const struct detector_input *input, struct finding *finding)
{
    const struct step_set *set = input->set;
    const struct job *job = set->alignment->job;
    size_t count = job->ranks.count;
    if (set->table->unsampled == 0)
        return false;
    struct rank_pauses *all = xcalloc(count, sizeof *all);
    for (size_t rank_index = 0; rank_index < count; rank_index++)
        all[rank_index] = pauses_of(set, rank_index);
    size_t *sizes = group_by_line(all, count, set);
    struct rank_pauses *cause = choose_cause(all, count, sizes);
    double lost_per_step = cause ? cause->lost / cause->steps : 0;
    /* Where most stand in one line, and the others' stacks do not tell, that may be a wait too. */
    bool is_found = cause && is_news(input, lost_per_step) &&
                    (is_plain_cause(cause) || 2 * sizes[cause->line] <= count ||
                     sizes[cause->line] == (size_t)job->world_size) &&
                    (is_plain_cause(cause) || job->missing_ranks.count == 0);
    if (is_found)
        describe(finding, input->measures, cause, lost_per_step);
    for (size_t rank_index = 0; rank_index < count; rank_index++) {
        if (is_found && all[rank_index].line == cause->line && sizes[cause->line] < count)
            VEC_PUSH(finding->ranks, job->ranks.items[rank_index].rank);
        where_free(&all[rank_index].site.where);
    }
    free(sizes);
    free(all);
    return is_found;
}
