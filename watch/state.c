#include "watch/state.h"

#include "report/common/format.h"
#include "watch/thresholds.h"

void state_tell(struct watch_state *state, enum watch_event_kind kind, char *text,
                const cJSON *json)
{
    text[strcspn(text, "\n")] = 0;
    VEC_PUSH(state->events,
             (struct watch_event){kind, make_printable(text), cJSON_Duplicate(json, true)});
}

void state_forget_events(struct watch_state *state)
{
    VEC_EACH (event, state->events) {
        free(event->text);
        cJSON_Delete(event->json);
    }
    VEC_FREE(state->events);
}

static char *describe_silence(const struct watch_state *state)
{
    int_vec ranks = {0};
    VEC_EACH (rank, state->ranks)
        if (rank->is_silent)
            VEC_PUSH(ranks, (int)(rank - state->ranks.items));
    char *who = format_ranks("rank", &ranks);
    char *text = xformat("Nothing has come from %s for over %d s, so the job may be slow or stuck "
                         "unseen. Check the host, the file system or the copying.",
                         who, (int)(SILENT_AFTER / SECOND));
    free(who);
    VEC_FREE(ranks);
    return text;
}

char *state_describe_status(const struct watch_state *state)
{
    switch (state->status) {
    case WATCH_NO_JOB:
        return xstrdup("No rank file has appeared yet.");
    case WATCH_STARTING:
        return xstrdup("The job has made too few steps to judge.");
    case WATCH_SILENT:
        return describe_silence(state);
    case WATCH_WAITING:
        return xstrndup(state->trouble.text, strcspn(state->trouble.text, "\n"));
    case WATCH_HUNG:
        return xstrdup("The job hangs.");
    case WATCH_ENDED:
        return xstrdup("The job has ended.");
    default:
        return state->step_time == UNKNOWN
                   ? xstrdup("The job runs.")
                   : xformat("The job runs, at %s a step.", format_duration(state->step_time).text);
    }
}

static const char *describe_verdict(const struct watch_state *state)
{
    if (state->verdict == VERDICT_INCONCLUSIVE && state->doubt && !state->unconfirmed)
        return state->doubt;
    if (state->findings.count)
        return NULL;
    if (state->unconfirmed || state->verdict == VERDICT_INCONCLUSIVE)
        return "Something may slow the job. More steps will tell.";
    return state->verdict == VERDICT_ROTATING
               ? "No finding is confirmed, though ranks wait for each other by turns."
           : state->verdict == VERDICT_TRANSFER
               ? "No finding is confirmed, though much time goes to transfers."
               : "No finding: the recent steps are balanced.";
}

/* Takes over `lines`, which may be NULL, and adds a paragraph. */
static char *add_lines(char *lines, const char *more)
{
    if (!more)
        return lines;
    int length = (int)strlen(more);
    while (length && more[length - 1] == '\n')
        length--;
    char *longer = xformat("%s%s%.*s", lines ? lines : "", lines ? "\n\n" : "", length, more);
    free(lines);
    return longer;
}

char *state_describe(const struct watch_state *state)
{
    bool is_judged = state->status == WATCH_RUNNING || state->status == WATCH_ENDED;
    char *lines = is_judged || state->is_hung || state->status == WATCH_WAITING
                      ? NULL
                      : state_describe_status(state);
    lines = add_lines(lines, state->trouble.text);
    VEC_EACH (finding, state->findings)
        lines = add_lines(lines, finding->text);
    if (is_judged && !state->trouble.text)
        lines = add_lines(lines, describe_verdict(state));
    return lines ? lines : state_describe_status(state);
}

void watch_finding_free(struct watch_finding *finding)
{
    VEC_FREE(finding->ranks);
    free(finding->text);
    cJSON_Delete(finding->json);
    VEC_EACH (straggler, finding->stragglers)
        cJSON_Delete(straggler->json);
    VEC_FREE(finding->stragglers);
}

const char *watch_status_name(enum watch_status status)
{
    static const char *const names[] = {WATCH_STATUSES(AS_NAME)};
    return names[status];
}

const char *watch_event_name(enum watch_event_kind kind)
{
    static const char *const names[] = {WATCH_EVENTS(AS_NAME)};
    return names[kind];
}
