#include "analysis/findings/finding.h"

#include <math.h>

#include "analysis/excess/change_point.h"
#include "analysis/findings/detector.h"
#include "analysis/findings/locate.h"

#define FAR_LESS 3 /* times: the gain before an onset, against that after it */

struct detector_row {
    enum finding_kind kind;
    detector *detect;
    enum finding_needs needs;
    bool is_checked;
};
#define AS_ROW(...) {__VA_ARGS__},
static const struct detector_row replayed_detectors[] = {REPLAYED_DETECTORS(AS_ROW)},
                                 later_detectors[] = {LATER_DETECTORS(AS_ROW)};

const char *finding_kind_name(enum finding_kind kind)
{
    static const char *const names[] = {FINDING_KINDS(AS_NAME)};
    return names[kind];
}

static void free_what_ifs(struct finding *finding)
{
    what_if_free(&finding->fix);
    what_if_free(&finding->base);
    what_if_free(&finding->cautious);
}

void finding_free(struct finding *finding)
{
    VEC_FREE(finding->ranks);
    free_what_ifs(finding);
    free(finding->gain.by_step);
    finding->gain.by_step = NULL;
    free(finding->by_rank);
    evidence_free(&finding->evidence);
    VEC_FREE(finding->stragglers);
    size_fit_free(&finding->sizes);
    VEC_EACH (site, finding->sites)
        where_free(&site->where);
    VEC_FREE(finding->sites);
}

/* Removes those that were freed. */
static void close_up(finding_vec *list)
{
    VEC_KEEP(finding, *list, finding->gain.by_step);
}

struct finding finding_empty(enum finding_kind kind, enum finding_needs needs)
{
    return (struct finding){
        kind,        .needs = needs, .own = UNKNOWN, .usual = UNKNOWN, .doubted_gain = UNKNOWN,
        .count = NAN};
}

static bool run_detector(const struct detector_row *row, const struct detector_input *input,
                         finding_vec *list)
{
    struct finding finding = finding_empty(row->kind, row->needs);
    if (!row->detect(input, &finding))
        return false;
    VEC_SORT(finding.ranks, compare_int);
    VEC_PUSH(*list, finding);
    return true;
}

struct sizing {
    const struct detector_input *input;
    struct replay *replay;
    bool trusts_replay;
    bool is_checked[COUNT_OF(replayed_detectors)]; /* by finding */
};

static void subtract(struct prediction *prediction, const struct prediction *base, size_t steps)
{
    prediction->gain -= base->gain;
    for (size_t step = 0; step < steps; step++)
        prediction->by_step[step] -= base->by_step[step];
}

/* Takes over the prediction's steps if it can be believed. */
static void take_prediction(const struct sizing *sizing, size_t index,
                            struct prediction *prediction)
{
    const struct measures *measures = sizing->input->measures;
    struct finding *finding = &sizing->input->earlier->items[index];
    /* In a pipeline a wait need not end with the time that causes it. */
    bool is_checked = sizing->is_checked[index] && (finding->fix.change == CHANGE_LIKE_PEERS ||
                                                    !measures->set->peers.is_pipeline);
    if (finding->needs > NEEDS_OWN_TIMES && !replay_can_predict(sizing->replay))
        return;
    if (is_checked && gain_disagrees(measures, &finding->gain, prediction)) {
        finding->doubted_gain = to_time(fmax(prediction->gain, 0));
        finding->gain.low = min64(finding->gain.low, finding->doubted_gain);
        return;
    }
    free(finding->gain.by_step);
    finding->gain = gain_of_steps(measures, GAIN_BY_REPLAY, prediction->by_step);
    finding->gain.high = min64(finding->gain.high + finding->unmodelled, measures->set->time - 1);
    prediction->by_step = NULL;
}

typedef VEC(const struct what_if *) what_if_list;

/* Returns its place in the list, where the first is no change. */
static size_t ask(what_if_list *questions, const struct what_if *what_if)
{
    return what_if->change == CHANGE_NONE ? 0 : VEC_PUSH(*questions, what_if);
}

/* The replay with no change gains a little where it mends lost records, which is no fix's doing. A
 * slow rank's fix mends them in passing. */
static void replay_fixes(const struct sizing *sizing)
{
    const finding_vec *list = sizing->input->earlier;
    if (list->count == 0 || !sizing->trusts_replay)
        return;
    struct {
        size_t fix, base, cautious;
    } places[COUNT_OF(replayed_detectors)];
    const struct what_if nothing = {0};
    what_if_list questions = {0};
    VEC_PUSH(questions, &nothing);
    for (size_t i = 0; i < list->count; i++) {
        places[i].fix = ask(&questions, &list->items[i].fix);
        places[i].base = ask(&questions, &list->items[i].base);
        places[i].cautious = ask(&questions, &list->items[i].cautious);
    }
    struct prediction *answers = xcalloc(questions.count, sizeof *answers);
    replay_predict(sizing->replay, sizing->input->named, questions.items, questions.count, answers);
    for (size_t i = 0; i < list->count; i++) {
        struct finding *finding = &list->items[i];
        if (finding->fix.change != CHANGE_LIKE_PEERS)
            subtract(&answers[places[i].fix], &answers[places[i].base],
                     sizing->input->measures->steps);
        take_prediction(sizing, i, &answers[places[i].fix]);
        if (places[i].cautious && finding->gain.basis == GAIN_BY_REPLAY) {
            finding->cautious_gain =
                to_time(fmax(answers[places[i].cautious].gain - answers->gain, 0));
            int64_t margin = finding->gain.value - finding->gain.low;
            finding->gain.low =
                max64(min64(finding->cautious_gain, finding->gain.value) - margin, 0);
        }
    }
    for (size_t i = 0; i < questions.count; i++)
        free(answers[i].by_step);
    free(answers);
    VEC_FREE(questions);
}

void findings_drop_minor(finding_vec *list, const struct measures *measures)
{
    double least = measures->set->alignment->part ? MIN_GAIN_IN_WINDOW : MIN_GAIN;
    VEC_EACH (finding, *list)
        if (!gain_reaches(measures, &finding->gain, least))
            finding_free(finding);
    close_up(list);
}

/* Clearly uneven stages come first, and their finding tells of the bubble too. */
static void fold_in_bubble(finding_vec *list)
{
    struct finding *stage = (struct finding *)findings_first(list, FINDING_PIPELINE_STAGE),
                   *bubble = (struct finding *)findings_first(list, FINDING_PIPELINE_BUBBLE);
    if (!stage || !bubble || (double)stage->own < (1 + UNEVEN_STAGES) * (double)stage->usual)
        return;
    stage->bubble += bubble->gain.value;
    finding_free(bubble);
    close_up(list);
}

static void find_onset(struct finding *finding, const struct measures *measures)
{
    const double *gains = finding->gain.by_step;
    if (finding->stragglers.count) {
        const struct timing *timing = &finding->stragglers.items[0]->candidate.timing;
        finding->onset = timing->pattern == PATTERN_FROM ? timing->first : 0;
    } else if (finding->gain.basis != GAIN_BY_STEPS) {
        struct change_point change =
            change_point_find(gains, measures->steps, measures->step_length);
        finding->onset = FAR_LESS * change.before < change.after ? change.first : 0;
    }
    finding->gain_since_onset =
        to_time(fmax(stats_mean(gains + finding->onset, measures->steps - finding->onset), 0));
}

static int by_falling_gain(const void *a, const void *b)
{
    return COMPARE(((const struct finding *)b)->gain.value,
                   ((const struct finding *)a)->gain.value);
}

void findings_settle(finding_vec *list, const struct measures *measures)
{
    findings_drop_minor(list, measures);
    fold_in_bubble(list);
    VEC_EACH (finding, *list)
        find_onset(finding, measures);
    VEC_SORT(*list, by_falling_gain);
}

static void run_detectors(finding_vec *list, struct sizing *sizing, enum finding_needs available)
{
    const struct detector_input *input = sizing->input;
    for (size_t i = 0; i < COUNT_OF(replayed_detectors); i++) {
        const struct detector_row *row = &replayed_detectors[i];
        if (row->needs <= available && run_detector(row, input, list))
            sizing->is_checked[list->count - 1] = row->is_checked;
    }
    replay_fixes(sizing);
    findings_drop_minor(list, input->measures);
    for (size_t i = 0; i < COUNT_OF(later_detectors); i++)
        run_detector(&later_detectors[i], input, list);
    findings_settle(list, input->measures);
    VEC_EACH (finding, *list) {
        locate_finding(finding, input->measures, input->named);
        free_what_ifs(finding);
    }
}

static bool check_replay(const struct step_set *set, double error)
{
    bool is_close = fabs(error) <= MAX_REPLAY_ERROR * (double)set->time;
    if (!is_close)
        WARN(&set->alignment->job->warnings,
             "With no change, the replay is %.0f%% off the measured steps. Gains go by the waits.",
             100 * fabs(error) / (double)set->time);
    return is_close;
}

void findings_detect(struct findings *findings, const struct step_set *set,
                     const struct traffic *traffic, enum finding_needs available,
                     const struct suspects *suspects)
{
    *findings = (struct findings){.stragglers.gain = UNKNOWN};
    if (set->table->judged.count == 0)
        return;
    struct replay replay;
    replay_init(&replay, set);
    double error = 0;
    findings->host_times = replay_as_measured(&replay, &error);
    findings->hosts_may_wait = replay.hosts_may_wait;
    struct measures measures = measures_make(set, findings->host_times);
    measures.suspects = suspects;
    bool trusts_replay = check_replay(set, error);
    if (available >= NEEDS_SOME_PEERS)
        findings->stragglers = stragglers_find(&measures, &replay, trusts_replay);
    struct named_ranks named = stragglers_by_rank(&findings->stragglers, measures.ranks);
    findings->links = links_find(&measures, traffic, named.in_scope[PEERS_IN_JOB]);
    const struct detector_input input = {
        &measures, set, &findings->stragglers, &named, &findings->links, &findings->list};
    run_detectors(&findings->list,
                  &(struct sizing){&input, &replay, .trusts_replay = trusts_replay}, available);
    named_ranks_free(&named);
    replay_free(&replay);
}

const struct site *finding_site(const struct finding *finding, size_t index)
{
    static const struct site none;
    return index < finding->sites.count ? &finding->sites.items[index] : &none;
}

const struct finding *findings_first(const finding_vec *list, enum finding_kind kind)
{
    VEC_EACH (finding, *list)
        if (finding->kind == kind)
            return finding;
    return NULL;
}

void findings_withdraw(struct findings *findings, enum finding_needs needs)
{
    VEC_EACH (finding, findings->list)
        if (finding->needs >= needs)
            finding_free(finding);
    close_up(&findings->list);
    if (needs <= NEEDS_SOME_PEERS)
        stragglers_free(&findings->stragglers);
}

void findings_free(struct findings *findings)
{
    findings_withdraw(findings, NEEDS_OWN_TIMES);
    VEC_FREE(findings->list);
    links_free(&findings->links);
    free(findings->host_times);
}
