#include "watch/watch.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

#include "report/common/format.h"
#include "watch/thresholds.h"
#include "watch/trouble.h"

/* A launcher restarts a failed job within seconds. */
#define LINGER_AFTER_FAILURE (15 * SECOND)
#define LINGER_AFTER_SUCCESS (2 * SECOND)
/* A job that was started together with us makes its first file by then. */
#define LINGER_AFTER_OLD_RUN (3 * SECOND)
/* As in a report: with one look, a file that is older is of a job that has ended. */
#define RECENT_WRITE (30 * SECOND)
/* Two heartbeats. Also how long the ranks that a crash takes down need to say so. */
#define SETTLING_TIME (2 * SECOND)
/* The files show a wait to be a hang up to a heartbeat and a flush after it has become one. */
#define HURRY_TIME (3 * SECOND)
#define HURRIED_INTERVAL (200 * MILLISECOND)
/* By then CUPTI has delivered, and a lost record has left the window. */
#define DOUBT_TIME (30 * SECOND)
#define MAX_WARNINGS 1000

static void swap_findings(struct watch *watch)
{
    watch_finding_vec shown = watch->state.findings;
    watch->state.findings = watch->hidden;
    watch->hidden = shown;
}

static void forget_run(struct watch *watch)
{
    struct watch_state *state = &watch->state;
    step_windows_free(&watch->windows, state);
    trouble_free(&state->trouble);
    VEC_EACH (rank, state->ranks)
        free(rank->host);
    VEC_FREE(state->ranks);
    VEC_FREE(state->history);
    cJSON_Delete(state->report);
    free(state->doubt);
    names_free(&watch->warnings);
    watch->warnings = (struct names){0};
    watch->has_finished = watch->has_told_crash = false;
    watch->hang_due = watch->hung_at = watch->crashed_at = 0;
}

static void start_run(struct watch *watch, int64_t now)
{
    struct watch_state *state = &watch->state, old = *state;
    const struct folder *folder = &watch->folder;
    forget_run(watch);
    watch->sure_at = now;
    *state = (struct watch_state){folder->run ? WATCH_STARTING : WATCH_NO_JOB,
                                  .run = folder->run ? xstrdup(folder->run) : NULL,
                                  .step = UNKNOWN,
                                  .step_time = UNKNOWN,
                                  .data_age = UNKNOWN,
                                  .events = old.events};
    for (int rank = 0; rank < folder->world_size; rank++)
        VEC_PUSH(state->ranks, (struct watch_rank){.lateness = NAN});
    /* Files get new names as their ranks join. */
    bool is_renamed =
        old.run && state->run && old.status == WATCH_STARTING && strcmp(old.run, state->run) == 0;
    if (state->run && !is_renamed)
        state_tell(state, EVENT_RUN,
                   xformat("%s run %s, of %d rank%s.", old.run ? "A restart: watching" : "Watching",
                           state->run, folder->world_size, plural(folder->world_size)),
                   NULL);
    else if (!state->run)
        state_tell(state, EVENT_STATUS, xformat("Waiting for rank files in %s.", folder->path),
                   NULL);
    free(old.run);
}

/* Of warnings that differ only in their figures, such as each rank's, the first is told. */
static void tell_warning(struct watch *watch, const char *warning)
{
    byte_vec words = {0};
    for (const char *at = warning; *at; at++)
        if (!isdigit((unsigned char)*at))
            VEC_PUSH(words, *at);
    size_t known = names_count(&watch->warnings);
    if (known < MAX_WARNINGS && names_intern(&watch->warnings, text_in(&words)) == known)
        state_tell(&watch->state, EVENT_WARNING, xstrdup(warning), NULL);
    VEC_FREE(words);
}

static bool seems_dead(const struct watch *watch, const struct recording *member, int64_t now)
{
    int64_t age = now - member->grew_at;
    if (age < SETTLING_TIME && !watch->options.is_once)
        return false;
    enum process_liveness liveness = rank_follower_liveness(member->follower);
    if (liveness != PROCESS_ELSEWHERE)
        return liveness == PROCESS_GONE;
    /* A file's date is by another machine's clock, so the file gets a chance to grow. */
    return watch->options.is_once ? age > RECENT_WRITE
                                  : age > DEAD_AFTER && now - watch->started >= SETTLING_TIME;
}

static char *host_of(struct recording *member)
{
    struct look look = {0};
    look_add(&look, member, recording_time(member));
    char *host = look.job.ranks.items->host;
    look.job.ranks.items->host = NULL;
    look_free(&look);
    return host;
}

/* Returns whether all have ended. */
static bool take_members(struct watch *watch, int64_t now)
{
    struct watch_state *state = &watch->state;
    bool have_ended = true;
    state->data_age = INT64_MAX;
    VEC_EACH (each, watch->folder.members) {
        struct recording *member = *each;
        struct watch_rank *rank = &state->ranks.items[member->identity.rank];
        if (!recording_is_over(member))
            member->is_dead = seems_dead(watch, member, now);
        if (!rank->has_file)
            rank->host = host_of(member);
        rank->has_file = true;
        rank->has_ended = recording_is_over(member);
        rank->is_late = !rank->has_ended && now - member->grew_at >= SETTLING_TIME;
        rank->is_silent = !rank->has_ended && now - member->grew_at >= SILENT_AFTER;
        have_ended &= rank->has_ended;
        state->data_age = min64(state->data_age, now - member->grew_at);
    }
    return have_ended;
}

static int64_t processor_time(const struct watch *watch)
{
    return watch->options.is_unhurried ? 0 : clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void examine_trouble(struct watch *watch, int64_t now, bool have_ended)
{
    struct watch_state *state = &watch->state;
    struct watch_trouble *trouble = &state->trouble;
    int64_t hang_after = watch->options.hang_after, begun = processor_time(watch);
    bool is_due = now >= watch->trouble_due || have_ended ||
                  (watch->hang_due && now >= watch->hang_due && now < watch->hang_due + HURRY_TIME);
    if (!trouble_is_possible(state, &watch->folder, hang_after))
        trouble_free(trouble);
    else if (is_due)
        trouble_examine(state, &watch->folder, hang_after);
    else
        return;
    watch->trouble_due = now + to_time((double)(processor_time(watch) - begun) / CPU_SHARE);
    int64_t due = now + hang_after - trouble->waited;
    if (trouble->status != HANG_NOT_YET)
        watch->hang_due = 0;
    else if (!watch->hang_due || due < watch->hang_due || due > watch->hang_due + HURRY_TIME)
        watch->hang_due = trouble->waited < hang_after ? due : watch->hang_due;
    watch->crashed_at = !trouble->has_crashed ? 0 : watch->crashed_at ? watch->crashed_at : now;
    if (trouble->has_crashed && !watch->has_told_crash &&
        (have_ended || now - watch->crashed_at >= SETTLING_TIME)) {
        state_tell(state, EVENT_CRASH, xstrdup(trouble->text),
                   cJSON_GetObjectItem(trouble->json, "crash"));
        watch->has_told_crash = true;
    }
}

/* An elastic job can crash and restart between two refreshes. */
static void tell_why_it_ended(struct watch *watch, int64_t now)
{
    bool has_any_ended = false;
    VEC_EACH (member, watch->folder.members) {
        if (!(*member)->is_member)
            return;
        has_any_ended |= recording_is_over(*member);
    }
    if (has_any_ended && !watch->has_finished)
        examine_trouble(watch, now, true);
}

/* Waiting longer spares nothing where the steps themselves come too fast, so some are skipped. */
static void judge_steps(struct watch *watch, int64_t now)
{
    int64_t begun = processor_time(watch);
    if (now < watch->steps_due ||
        !step_windows_advance(&watch->windows, &watch->state, &watch->folder, now))
        return;
    int64_t worth = to_time((double)(processor_time(watch) - begun) / CPU_SHARE);
    /* A window that was cheap pays for a later one that is not. */
    watch->steps_due = max64(watch->steps_due, now - WINDOWS_IN_LONG * watch->windows.span) + worth;
    watch->windows.is_too_dense = watch->steps_due > now + watch->windows.span;
}

/* What the steps leave unknown. One window's warnings matter only if they keep it from a verdict.
 */
static void tell_gaps(struct watch *watch, int64_t now)
{
    const struct watch_state *state = &watch->state;
    string_vec losses = {0};
    VEC_EACH (member, watch->folder.members)
        rank_follower_warn_of_losses((*member)->follower, &losses);
    VEC_EACH (loss, losses)
        tell_warning(watch, *loss);
    string_vec_free(&losses);
    if (state->skipped)
        tell_warning(watch, "The steps come too fast to judge them all, so some are skipped. The "
                            "totals of waits leave those out.");
    watch->sure_at = watch->windows.is_in_doubt ? watch->sure_at : now;
    bool doubt_lasts = now - watch->sure_at >= DOUBT_TIME;
    if (doubt_lasts && state->doubt && state->verdict == VERDICT_INCONCLUSIVE)
        tell_warning(watch, state->doubt);
    const cJSON *warning, *warnings = doubt_lasts || watch->options.is_once
                                          ? cJSON_GetObjectItem(state->report, "warnings")
                                          : NULL;
    cJSON_ArrayForEach(warning, warnings) tell_warning(watch, warning->valuestring);
}

static void forget_records(const struct watch *watch)
{
    VEC_EACH (member, watch->folder.members)
        rank_follower_forget(
            (*member)->follower,
            min64((*member)->long_cut,
                  trouble_horizon(&watch->state, *member, watch->options.hang_after)));
}

static int by_falling_share(const void *a, const void *b)
{
    return COMPARE(((const struct watch_finding *)b)->share,
                   ((const struct watch_finding *)a)->share);
}

/* Returns whether any is a straggler. */
static bool mark_ranks(struct watch_state *state)
{
    bool has_straggler = false;
    VEC_EACH (rank, state->ranks)
        rank->is_straggler = rank->is_culprit = false;
    VEC_EACH (finding, state->findings)
        VEC_EACH (straggler, finding->stragglers)
            has_straggler = state->ranks.items[straggler->rank].is_straggler = true;
    VEC_EACH (rank, state->trouble.culprits)
        if (state->is_hung && (size_t)*rank < state->ranks.count)
            state->ranks.items[*rank].is_culprit = true;
    return has_straggler;
}

/* As for a long checkpoint, or where the files cannot tell; but not while they show one by one that
 * a hang is over. */
static bool waits_long(const struct watch *watch, int64_t now)
{
    const struct watch_trouble *trouble = &watch->state.trouble;
    int64_t beyond = trouble->waited - watch->options.hang_after;
    if (watch->hung_at && now - watch->hung_at < HURRY_TIME)
        return false;
    if (trouble->status == HANG_UNPROVEN)
        return beyond >= 0;
    return (trouble->status == HANG_WORKING || trouble->status == HANG_NOT_YET) &&
           beyond >= HURRY_TIME;
}

static void conclude(struct watch *watch, int64_t now, bool have_ended)
{
    struct watch_state *state = &watch->state;
    enum hang_status hang = state->trouble.status;
    enum watch_status before = state->status;
    state->is_hung = hang == HANG_FOUND;
    /* As in a report, a hang replaces the findings. */
    if (state->is_hung) {
        swap_findings(watch);
        watch->hung_at = now;
    }
    VEC_SORT(state->findings, by_falling_share);
    bool has_straggler = mark_ranks(state), is_silent = false;
    VEC_EACH (rank, state->ranks)
        is_silent |= rank->is_silent;
    bool has_steps = watch->windows.has_judged || state->history.count;
    state->status = have_ended               ? WATCH_ENDED
                    : state->is_hung         ? WATCH_HUNG
                    : is_silent              ? WATCH_SILENT
                    : waits_long(watch, now) ? WATCH_WAITING
                    : has_steps              ? WATCH_RUNNING
                                             : WATCH_STARTING;
    bool is_in_doubt =
        is_silent || hang == HANG_AFTER_CRASH || (hang == HANG_UNPROVEN && waits_long(watch, now));
    state->verdict = state->is_hung  ? VERDICT_HANG
                     : has_straggler ? VERDICT_STRAGGLER
                     : is_in_doubt   ? VERDICT_INCONCLUSIVE
                                     : watch->windows.confirmer.verdict;
    if (state->status != before && state->status != WATCH_HUNG)
        state_tell(state, EVENT_STATUS, state_describe_status(state), NULL);
}

void watch_refresh(struct watch *watch, int64_t now)
{
    struct watch_state *state = &watch->state;
    struct folder *folder = &watch->folder;
    string_vec warnings = {0};
    bool is_first = !folder->was_polled;
    if (is_first)
        watch->started = now;
    state_forget_events(state);
    if (state->is_hung)
        swap_findings(watch);
    bool may_differ = folder_poll(folder, now, &warnings);
    if (may_differ)
        tell_why_it_ended(watch, now);
    if ((may_differ && folder_choose_run(folder, &warnings)) || is_first)
        start_run(watch, now);
    if (folder->list_errno && (folder->list_errno != ENOENT || state->run))
        WARN(&warnings, "%s: %s.", folder->path, strerror(folder->list_errno));
    VEC_EACH (warning, warnings)
        tell_warning(watch, *warning);
    string_vec_free(&warnings);
    if (!state->run)
        return;

    bool have_ended = take_members(watch, now);
    if (!have_ended && !watch->options.is_once)
        judge_steps(watch, now);
    else if (!watch->has_finished)
        step_windows_finish(&watch->windows, state, folder);
    if (!have_ended || !watch->has_finished)
        examine_trouble(watch, now, have_ended);
    watch->has_finished = have_ended;
    tell_gaps(watch, now);
    forget_records(watch);
    conclude(watch, now, have_ended);
}

int64_t watch_next_refresh(const struct watch *watch, int64_t now, int64_t usual)
{
    const struct watch_state *state = &watch->state;
    /* It takes one look to see that ranks wait, and so when to look again. */
    if (state->run && !state->is_hung)
        usual = min64(usual, now + max64(watch->options.hang_after, SECOND));
    if (!watch->hang_due || now >= watch->hang_due + HURRY_TIME)
        return usual;
    return min64(usual, max64(watch->hang_due, now + HURRIED_INTERVAL));
}

bool watch_came_late(const struct watch *watch)
{
    VEC_EACH (member, watch->folder.members)
        if ((*member)->grew_at > watch->started)
            return false;
    return watch->state.status == WATCH_ENDED;
}

bool watch_is_done(const struct watch *watch, int64_t now)
{
    const struct watch_state *state = &watch->state;
    if (state->status != WATCH_ENDED)
        return false;
    bool has_failed = state->is_hung || state->trouble.has_crashed ||
                      watch->folder.members.count < state->ranks.count;
    int64_t linger = watch->options.linger != UNKNOWN ? watch->options.linger
                     : watch_came_late(watch)         ? LINGER_AFTER_OLD_RUN
                     : has_failed                     ? LINGER_AFTER_FAILURE
                                                      : LINGER_AFTER_SUCCESS;
    return min64(state->data_age, now - watch->started) >= linger;
}

void watch_free(struct watch *watch)
{
    if (watch->state.is_hung)
        swap_findings(watch);
    forget_run(watch);
    free(watch->state.run);
    state_forget_events(&watch->state);
    folder_free(&watch->folder);
}
