#include "watch/confirm.h"

#include "report/common/format.h"
#include "report/json/json_findings.h"
#include "report/prose/finding_text.h"
#include "watch/thresholds.h"

#define STRAGGLERS_IN_FULL 2
#define WHOLE_JOB (-1)

/* A window can have two stalls, of ranks and of the job, and two kinds of exposed transfers. */
static int topic_of(const struct finding *finding)
{
    bool is_second = finding->kind == FINDING_STALL ? finding->ranks.count == 0
                                                    : finding->kind == FINDING_EXPOSED_TRANSFER &&
                                                          finding->cause == CAUSE_MEMCPY;
    return (int)finding->kind + is_second * FINDING_KIND_COUNT;
}

/* A rank that is late in half the steps passes for either. */
static bool is_lateness(int topic)
{
    return topic == FINDING_SLOW_RANK || topic == FINDING_STALL;
}

static bool is_noise(const struct finding *finding)
{
    return finding->kind == FINDING_JITTER || finding->kind == FINDING_IMBALANCE ||
           topic_of(finding) == FINDING_STALL + FINDING_KIND_COUNT;
}

static double share_of(const struct analysis *analysis, const struct finding *finding, int64_t gain)
{
    return (double)gain / (double)max64(finding_whole_time(finding, analysis->judged.time), 1);
}

/* What comes by chance in bursts needs the long windows. */
static int points_of(const struct analysis *analysis, const struct finding *finding,
                     enum scale scale)
{
    double share = share_of(analysis, finding, finding->gain.low);
    double least = is_noise(finding) ? MIN_NOISE_SHARE : finding->ranks.count ? 0 : MIN_JOB_SHARE;
    if (share < least ||
        (scale == SCALE_SHORT && (is_noise(finding) || finding->kind == FINDING_GC)))
        return 0;
    return (int)stats_clamp(share / POINT_SHARE, 1, MOST_POINTS);
}

static bool holds(const struct lead *lead)
{
    return lead->holds[SCALE_SHORT] || lead->holds[SCALE_LONG];
}

static struct lead *lead_for(struct confirmer *confirmer, int topic, int rank)
{
    VEC_EACH (lead, confirmer->leads)
        if (lead->rank == rank &&
            (lead->topic == topic || (is_lateness(lead->topic) && is_lateness(topic))))
            return lead;
    VEC_PUSH(confirmer->leads, (struct lead){topic, .rank = rank});
    return &VEC_LAST(confirmer->leads);
}

static void note_sighting(struct lead *lead, int topic, int points, enum scale scale)
{
    if (scale == SCALE_LONG)
        lead->other_kinds = topic == lead->topic ? 0 : lead->other_kinds + 1;
    if (!holds(lead) || lead->other_kinds >= WINDOWS_TO_CHANGE_KIND) {
        lead->topic = topic;
        lead->other_kinds = 0;
    }
    lead->is_seen = true;
    lead->misses[scale] = 0;
    lead->points[scale] = (int)min64(
        max64(lead->points[scale] + (points ? points : -POINTS_LOST), 0), POINTS_TO_CONFIRM);
    if (scale == SCALE_SHORT)
        lead->is_plain = points >= MOST_POINTS;
    lead->was_plain = lead->is_plain || (lead->was_plain && lead->holds[SCALE_SHORT]);
    if (lead->points[scale] < POINTS_TO_CONFIRM)
        return;
    lead->confirmations += !holds(lead);
    lead->holds[scale] = true;
}

static void note_absence(struct lead *lead, enum scale scale)
{
    int patience = (scale == SCALE_SHORT ? SHORT_MISSES : LONG_MISSES)
                   << min64(max64(lead->confirmations - 1, 0), MOST_DOUBLINGS);
    lead->points[scale] = (int)max64(lead->points[scale] - POINTS_LOST, 0);
    if (!lead->holds[scale] || ++lead->misses[scale] < patience)
        return;
    lead->holds[scale] = false;
    /* Short windows cannot miss a rank that is still that slow. */
    if (scale == SCALE_SHORT && lead->was_plain && lead->topic == FINDING_SLOW_RANK) {
        lead->holds[SCALE_LONG] = false;
        lead->points[SCALE_LONG] = 0;
    }
}

static void update_leads(struct confirmer *confirmer, const struct analysis *analysis,
                         enum scale scale, bool is_only_look)
{
    VEC_EACH (finding, analysis->findings.list) {
        /* No second window shows the same change. The history does. */
        if (finding->kind == FINDING_SLOWDOWN && !is_only_look)
            continue;
        int topic = topic_of(finding);
        int points = is_only_look ? POINTS_TO_CONFIRM : points_of(analysis, finding, scale);
        if (finding->ranks.count == 0)
            note_sighting(lead_for(confirmer, topic, WHOLE_JOB), topic, points, scale);
        VEC_EACH (rank, finding->ranks)
            note_sighting(lead_for(confirmer, topic, *rank), topic, points, scale);
    }
    VEC_EACH (lead, confirmer->leads) {
        /* A window that cannot compare ranks clears none. */
        if (!lead->is_seen &&
            (lead->rank == WHOLE_JOB || analysis->verdict != VERDICT_INCONCLUSIVE))
            note_absence(lead, scale);
        lead->is_seen = false;
    }
    VEC_KEEP(lead, confirmer->leads,
             lead->confirmations || lead->points[SCALE_SHORT] || lead->points[SCALE_LONG]);
}

/* Whether it is confirmed for the job or for any rank, which it adds to `ranks`. */
static bool is_confirmed(const struct confirmer *confirmer, int topic, int_vec *ranks)
{
    bool is_any = false;
    VEC_EACH (lead, confirmer->leads) {
        if (lead->topic != topic || !holds(lead))
            continue;
        is_any = true;
        if (lead->rank != WHOLE_JOB)
            VEC_PUSH(*ranks, lead->rank);
    }
    VEC_SORT(*ranks, compare_int);
    return is_any;
}

static bool has_rank(const int_vec *ranks, int rank)
{
    return ranks->count && bsearch(&rank, ranks->items, ranks->count, sizeof rank, compare_int);
}

static int_vec ranks_without(const int_vec *ranks, const int_vec *others)
{
    int_vec left = {0};
    VEC_EACH (rank, *ranks)
        if (!has_rank(others, *rank))
            VEC_PUSH(left, *rank);
    return left;
}

/* Describes the finding as if the window had named just `told->ranks`. */
static void describe(struct watch_finding *told, const struct analysis *analysis,
                     const struct finding *finding)
{
    struct finding view = *finding;
    view.ranks = told->ranks;
    view.stragglers = (straggler_list){0};
    view.sites = finding->stragglers.count ? (__typeof__(view.sites)){0} : finding->sites;
    for (size_t i = 0; i < finding->stragglers.count; i++) {
        if (!has_rank(&told->ranks, finding->stragglers.items[i]->summary->rank))
            continue;
        VEC_PUSH(view.stragglers, finding->stragglers.items[i]);
        VEC_PUSH(view.sites, *finding_site(finding, i));
    }
    told->kind = finding->kind;
    told->gain = analysis_per_step(analysis, finding->gain.value);
    told->share = share_of(analysis, finding, finding->gain.value);
    told->json = cJSON_CreateObject();
    json_finding_fill(told->json, analysis, &view);
    size_t length;
    FILE *out = xopen_memstream(&told->text, &length);
    finding_text_write_gain(out, analysis, &view);
    finding_text_write_body(out, analysis, &view, STRAGGLERS_IN_FULL);
    fclose(out);
    if (finding->stragglers.count)
        VEC_FREE(view.sites);
    VEC_FREE(view.stragglers);
}

/* A rank that this window does not name keeps its old entry. */
static void take_stragglers(struct watch_finding *told, const struct watch_finding *old,
                            const struct analysis *analysis, const cJSON *report)
{
    int_vec fresh = {0};
    const cJSON *entry = cJSON_GetArrayItem(cJSON_GetObjectItem(report, "stragglers"), 0);
    VEC_EACH (straggler, analysis->stragglers) {
        int rank = straggler->summary->rank;
        if (has_rank(&told->ranks, rank)) {
            VEC_PUSH(told->stragglers,
                     (struct watch_straggler){rank, cJSON_Duplicate(entry, true)});
            VEC_PUSH(fresh, rank);
        }
        entry = entry->next;
    }
    VEC_SORT(fresh, compare_int);
    VEC_EACH (straggler, old->stragglers)
        if (has_rank(&told->ranks, straggler->rank) && !has_rank(&fresh, straggler->rank))
            VEC_PUSH(
                told->stragglers,
                (struct watch_straggler){straggler->rank, cJSON_Duplicate(straggler->json, true)});
    VEC_FREE(fresh);
}

static void tell_cleared(struct watch_state *state, const struct watch_finding *told,
                         const int_vec *ranks)
{
    char *who = ranks->count ? format_ranks("rank", ranks) : xstrdup("the job");
    state_tell(state, EVENT_CLEARED,
               xformat("No longer seen: %s, of %s.", finding_kind_name(told->kind), who),
               told->json);
    free(who);
}

static bool has_place(const struct watch_finding *told)
{
    return cJSON_IsObject(cJSON_GetObjectItem(told->json, "where"));
}

static void tell_new(struct watch_state *state, const struct watch_finding *told)
{
    const cJSON *where = cJSON_GetObjectItem(told->json, "where");
    const char *cause = cJSON_GetStringValue(cJSON_GetObjectItem(told->json, "cause"));
    int title = (int)strcspn(told->text, "\n");
    if (!has_place(told)) {
        state_tell(state, EVENT_FINDING, xformat("%.*s Cause: %s.", title, told->text, cause),
                   told->json);
        return;
    }
    /* A line of the model has no cause, as its work may be larger or only slower. */
    char *lead = strcmp(cause, cause_name(CAUSE_UNKNOWN)) ? xformat("Cause: %s, at", cause)
                                                          : xstrdup("The time goes to");
    state_tell(state, EVENT_FINDING,
               xformat("%.*s %s %s:%s %s.", title, told->text, lead,
                       basename(cJSON_GetObjectItem(where, "file")->valuestring),
                       cJSON_GetObjectItem(where, "line")->valuestring,
                       cJSON_GetObjectItem(where, "function")->valuestring),
               told->json);
    free(lead);
}

/* Takes over `told`. Short windows have few stack samples, so they never take away a line of code.
 */
static void put_finding(struct watch_state *state, struct watch_finding *old,
                        struct watch_finding told, enum scale scale)
{
    int_vec added = ranks_without(&told.ranks, &old->ranks),
            removed = ranks_without(&old->ranks, &told.ranks);
    if (removed.count)
        tell_cleared(state, old, &removed);
    if (added.count || !old->json)
        tell_new(state, &told);
    bool is_poorer = scale == SCALE_SHORT && has_place(old) && !has_place(&told);
    if (is_poorer && !added.count && !removed.count) {
        watch_finding_free(&told);
    } else {
        told.first_window = old->json && !added.count ? old->first_window : told.first_window;
        watch_finding_free(old);
        *old = told;
    }
    VEC_FREE(added);
    VEC_FREE(removed);
}

static void show_finding(const struct confirmer *confirmer, struct watch_state *state,
                         const struct analysis *analysis, const struct finding *finding,
                         const cJSON *report, enum scale scale)
{
    struct watch_finding told = {.topic = topic_of(finding), .first_window = confirmer->windows};
    bool is_wanted = is_confirmed(confirmer, told.topic, &told.ranks);
    int_vec unconfirmed = ranks_without(&finding->ranks, &told.ranks);
    is_wanted &=
        finding->ranks.count ? unconfirmed.count < finding->ranks.count : !told.ranks.count;
    VEC_FREE(unconfirmed);
    if (!is_wanted) {
        VEC_FREE(told.ranks);
        return;
    }
    size_t place = 0;
    while (place < state->findings.count && state->findings.items[place].topic != told.topic)
        place++;
    if (place == state->findings.count)
        VEC_PUSH(state->findings, (struct watch_finding){0});
    describe(&told, analysis, finding);
    take_stragglers(&told, &state->findings.items[place], analysis, report);
    put_finding(state, &state->findings.items[place], told, scale);
}

/* A finding of several ranks loses one only when a window describes it anew. */
static void clear_findings(const struct confirmer *confirmer, struct watch_state *state)
{
    VEC_EACH (told, state->findings) {
        int_vec ranks = {0};
        if (told->kind != FINDING_SLOWDOWN && !is_confirmed(confirmer, told->topic, &ranks)) {
            tell_cleared(state, told, &told->ranks);
            watch_finding_free(told);
            told->json = NULL;
        }
        VEC_FREE(ranks);
    }
    VEC_KEEP(told, state->findings, told->json);
}

/* A rank that is not confirmed leaves the verdict open. */
static void update_verdict(struct confirmer *confirmer, const struct analysis *analysis)
{
    enum verdict verdict =
        analysis->verdict == VERDICT_STRAGGLER ? VERDICT_INCONCLUSIVE : analysis->verdict;
    confirmer->agreeing = verdict == confirmer->candidate ? confirmer->agreeing + 1 : 1;
    confirmer->candidate = verdict;
    if (confirmer->agreeing >= VERDICT_WINDOWS || confirmer->verdict == VERDICT_INCONCLUSIVE)
        confirmer->verdict = verdict;
}

void confirm_window(struct confirmer *confirmer, struct watch_state *state,
                    const struct analysis *analysis, const cJSON *report, enum scale scale,
                    bool is_only_look)
{
    update_leads(confirmer, analysis, scale, is_only_look);
    VEC_EACH (finding, analysis->findings.list)
        show_finding(confirmer, state, analysis, finding, report, scale);
    clear_findings(confirmer, state);
    if (scale == SCALE_SHORT)
        update_verdict(confirmer, analysis);
    state->unconfirmed = 0;
    VEC_EACH (lead, confirmer->leads)
        state->unconfirmed += !holds(lead) && max64(lead->points[SCALE_SHORT],
                                                    lead->points[SCALE_LONG]) >= MOST_POINTS;
}

bool confirm_is_urgent(const struct confirmer *confirmer)
{
    VEC_EACH (lead, confirmer->leads)
        if (!holds(lead) && lead->is_plain && lead->points[SCALE_SHORT] >= MOST_POINTS)
            return true;
    return false;
}

void confirm_forget(struct confirmer *confirmer, struct watch_state *state)
{
    VEC_FREE(confirmer->leads);
    VEC_EACH (told, state->findings)
        watch_finding_free(told);
    VEC_FREE(state->findings);
    state->unconfirmed = 0;
}
