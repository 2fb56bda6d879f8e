#include "watch/trouble.h"

#include "report/json/json_hang.h"
#include "report/prose/crash_text.h"
#include "report/prose/hang_text.h"
#include "watch/look.h"

/* What came before a rank stood still ties its clock to the others', and shows its usual waits. */
#define CONTEXT (3 * SECOND)
#define CONTEXT_STEPS 3
/* A rank is seen to work by how its stack has moved. */
#define STACK_MEMORY (60 * SECOND)
#define STACK_GROUPS 6

int64_t trouble_horizon(const struct watch_state *state, const struct recording *member,
                        int64_t hang_after)
{
    int64_t still = max64(member->progress, recording_time(member) - hang_after - STACK_MEMORY);
    return still - max64(CONTEXT, CONTEXT_STEPS * min64(max64(state->step_time, 0), MAX_DURATION));
}

static bool stands_still(const struct recording *member, int64_t patience)
{
    return recording_time(member) - max64(member->progress, member->identity.created) >= patience;
}

bool trouble_is_possible(const struct watch_state *state, const struct folder *folder,
                         int64_t hang_after)
{
    int64_t patience = min64(hang_after / 2, max64(2 * SECOND, 3 * max64(state->step_time, 0)));
    VEC_EACH (each, folder->members) {
        struct recording *member = *each;
        if (recording_is_over(member))
            return true;
        if (!stands_still(member, patience))
            continue;
        /* What is known of its progress may only be old. */
        struct look look = {0};
        look_add(&look, member, recording_time(member) - patience);
        look_free(&look);
        if (stands_still(member, patience))
            return true;
    }
    return false;
}

static struct watch_trouble describe(const struct analysis *analysis)
{
    const struct hang *hang = &analysis->hang;
    struct watch_trouble trouble = {hang->status, analysis->crash.first,
                                    .json = cJSON_CreateObject()};
    json_hang_add(trouble.json, analysis);
    if (hang->status != HANG_NONE) {
        trouble.waited = hang_root(hang)->waited;
        VEC_EACH (rank, hang->blame.culprits)
            VEC_PUSH(trouble.culprits, *rank);
    }
    if (!trouble.has_crashed && hang->status == HANG_NONE)
        return trouble;
    size_t length;
    FILE *out = xopen_memstream(&trouble.text, &length);
    if (trouble.has_crashed)
        crash_text_write(out, analysis->job, &analysis->crash, hang, false);
    else
        hang_text_write(out, analysis->job, hang, STACK_GROUPS);
    fclose(out);
    return trouble;
}

/* Whether some file has missed a heartbeat, though not for long enough to be silent. */
static bool has_late_file(const struct watch_state *state)
{
    VEC_EACH (rank, state->ranks)
        if (rank->is_late && !rank->is_silent)
            return true;
    return false;
}

void trouble_examine(struct watch_state *state, const struct folder *folder, int64_t hang_after)
{
    struct look look = {0};
    VEC_EACH (member, folder->members)
        look_add(&look, *member, trouble_horizon(state, *member, hang_after));
    struct watch_trouble trouble = {0}, *old = &state->trouble;
    if (look_at_end(&look, folder, hang_after, state->step_time)) {
        /* A silent rank is not taken for a crash, but nor is it known to run. */
        VEC_EACH (summary, look.job.ranks)
            summary->final.is_running &= !state->ranks.items[summary->rank].is_silent;
        trouble = describe(&look.analysis);
    }
    look_free(&look);
    /* A culprit is named only while its file is up to date, which a copy is only now and then. */
    if (old->status == HANG_FOUND && old->culprits.count && trouble.status == HANG_FOUND &&
        !trouble.culprits.count && has_late_file(state)) {
        trouble_free(&trouble);
        return;
    }
    bool is_news =
        old->status != HANG_FOUND || (old->culprits.count == 0 && trouble.culprits.count);
    if (trouble.status == HANG_FOUND && is_news)
        state_tell(state, EVENT_HANG, xstrdup(trouble.text),
                   cJSON_GetObjectItem(trouble.json, "hang"));
    trouble_free(old);
    *old = trouble;
}

void trouble_free(struct watch_trouble *trouble)
{
    VEC_FREE(trouble->culprits);
    free(trouble->text);
    cJSON_Delete(trouble->json);
    *trouble = (struct watch_trouble){0};
}
