#include "trace/load/run_choice.h"

#include "trace/load/copies.h"
#include "trace/load/readers.h"
#include "trace/load/unpack.h"

static bool find_runs(const struct input_request *request, struct scheduler *scheduler,
                      run_vec *runs, string_vec *warnings, struct error *error)
{
    input_file_vec files = {0};
    identified_file_vec identified = {0};
    string_vec copies = {0};
    bool found = inputs_expand(scheduler, request, &files, warnings, error) &&
                 unpack_inputs(scheduler, request, &files, warnings, error) &&
                 identify_files(scheduler, request, &files, &identified, warnings, error) &&
                 copies_drop_by_content(scheduler, &identified, &copies, error);
    if (found)
        runs_find(&identified, runs, &copies);
    copies_warn(&copies, warnings);
    identified_files_free(&identified);
    input_files_free(&files);
    return found;
}

static bool can_serve(const struct run_choice *choice, const struct run *run)
{
    const struct reader *reader = reader_at(run->reader);
    return choice->inputs->wants_tables ? reader_has_tables(reader)
                                        : !choice->wants_timeline || reader->stream;
}

/* Traces that name no run are sorted into runs only once they have been read. */
static bool may_hold_reruns(const struct run *run)
{
    const struct reader *reader = reader_at(run->reader);
    return reader->stream && !reader->identify && !run->is_separated;
}

static bool is_asked_for(const struct run_choice *choice, const struct run *run)
{
    const char *wanted = choice->wanted, *kind = reader_at(run->reader)->name;
    return !wanted || strcmp(run->name, wanted) == 0 || strcmp(kind, wanted) == 0 ||
           (may_hold_reruns(run) && text_starts(text_of(wanted), kind));
}

/* The best of those that are left, or NULL. Doubtful files do not keep a user from being told that
 * the real ones are for another command. */
static struct run *next_run(const struct run_choice *choice, const run_vec *runs)
{
    struct run *best = NULL;
    VEC_EACH (run, *runs) {
        if (run->is_unusable || !is_asked_for(choice, run))
            continue;
        if (!best || best->match == FILE_DOUBTFUL || can_serve(choice, run) ||
            !can_serve(choice, best))
            best = run;
    }
    return best;
}

static bool fail_to_serve(const struct run_choice *choice, const struct run *run,
                          struct error *error)
{
    return FAIL(error, "%s: a %s has no %s; 'ddptrace report' reads it", run->sources.items->path,
                reader_at(run->reader)->description,
                choice->inputs->wants_tables ? "operator table" : "timeline");
}

/* The warnings go in at `place`, before those of the run's own files. */
static void tell_of_others(struct run_choice *choice, run_vec *runs, const struct run *chosen,
                           string_vec *warnings, size_t place)
{
    string_vec told = {0}, doubtful = {0};
    bool has_older = false;
    VEC_EACH (run, *runs) {
        if (run == chosen || run->is_unusable)
            continue;
        run->is_unusable = run->match == FILE_DOUBTFUL;
        for (size_t i = 0; run->is_unusable && i < run->sources.count; i++)
            VEC_PUSH(doubtful, run->sources.items[i].path);
        choice->has_others |= !run->is_unusable;
        has_older |= run->reader == chosen->reader;
    }
    warn_of_left_out(&told, &doubtful, "as damaged or of no known kind");
    if (choice->has_others &&
        (!choice->wanted || (has_older && strcmp(choice->wanted, chosen->name) != 0))) {
        char *others = runs_describe(runs, chosen);
        WARN(&told, "Read the %s, %s. Choose another with --run: %s.",
             has_older ? "newest run" : "run that tells most", chosen->name, others);
        free(others);
    }
    VEC_EACH (sentence, told) {
        VEC_PUSH(*warnings, NULL);
        memmove(warnings->items + place + 1, warnings->items + place,
                (warnings->count - 1 - place) * sizeof(char *));
        warnings->items[place++] = *sentence;
    }
    VEC_FREE(told);
    VEC_FREE(doubtful);
}

static struct run *first_run(const struct run_choice *choice, const run_vec *runs,
                             struct error *error)
{
    struct run *run = next_run(choice, runs);
    if (!run) {
        char *all = runs_describe(runs, NULL);
        error_set(error, "no run is named %s; the input holds %s", choice->wanted, all);
        free(all);
    }
    return run;
}

/* Returns whether what was read must be read again, with fewer files. */
static bool separate_reruns(run_vec *runs, struct run *run, const run_part_vec *parts,
                            string_vec *warnings, size_t place)
{
    string_vec copies = {0};
    if (!may_hold_reruns(run))
        return false;
    run->is_separated = true;
    if (!reruns_separate(runs, run - runs->items, parts, &copies))
        return false;
    string_vec_cut(warnings, place);
    copies_warn(&copies, warnings);
    return true;
}

/* Whether there is one to try in place of a run that proved unusable. An older run of the same kind
 * is no answer to a question about the newest. */
static bool has_substitute(const struct run_choice *choice, const run_vec *runs,
                           const struct run *run)
{
    const struct run *next = next_run(choice, runs);
    return next && next->reader != run->reader && can_serve(choice, next);
}

static void settle_on(struct run_choice *choice, run_vec *runs, const struct run *run,
                      string_vec *warnings, size_t place)
{
    tell_of_others(choice, runs, run, warnings, place);
    choice->name = xstrdup(run->name);
    choice->reader = reader_at(run->reader);
}

/* A rank that has crashed is only absent in the dumps, and the log beside them says why. Returns
 * whether that is so, and the log has been read. */
static bool read_crash_beside_dumps(struct run_choice *choice, run_vec *runs, string_vec *warnings)
{
    const struct run *best = next_run(choice, runs);
    struct run *log = NULL;
    VEC_EACH (run, *runs)
        log = reader_at(run->reader)->provides & HAS_FAILURES_ONLY ? run : log;
    if (choice->wanted || !log || best == log || !can_serve(choice, log) ||
        !(reader_at(best->reader)->provides & IS_SNAPSHOT))
        return false;
    run_part_vec parts = {0};
    size_t place = warnings->count;
    bool has_crash = false,
         is_read = choice->read(choice->context, log, &parts, &(struct error){0});
    VEC_EACH (part, parts)
        has_crash |= is_read && part->has_crashed;
    VEC_FREE(parts);
    if (has_crash) {
        settle_on(choice, runs, log, warnings, place);
    } else {
        choice->forget(choice->context);
        string_vec_cut(warnings, place);
    }
    return has_crash;
}

static bool read_best(struct run_choice *choice, const struct scheduler *scheduler, run_vec *runs,
                      string_vec *warnings, struct error *error)
{
    for (struct run *run; (run = first_run(choice, runs, error)); choice->forget(choice->context)) {
        if (!can_serve(choice, run))
            return fail_to_serve(choice, run, error);
        run_part_vec parts = {0};
        size_t place = warnings->count;
        bool is_read = choice->read(choice->context, run, &parts, error);
        bool is_split = is_read && separate_reruns(runs, run, &parts, warnings, place);
        bool is_unusable = !is_read || parts.count == 0;
        VEC_FREE(parts);
        if (is_split || (is_read && !is_asked_for(choice, run)))
            continue;
        run->is_unusable = is_unusable;
        if (is_unusable && !scheduler->has_open_tasks && has_substitute(choice, runs, run)) {
            if (!is_read)
                WARN(warnings, "%s", error->text);
            continue;
        }
        if (!is_read)
            return false;
        settle_on(choice, runs, run, warnings, place);
        return true;
    }
    return false;
}

bool run_choice_read(struct run_choice *choice, struct scheduler *scheduler, string_vec *warnings,
                     struct error *error)
{
    run_vec runs = {0};
    bool is_read = find_runs(choice->inputs, scheduler, &runs, warnings, error) &&
                   (read_crash_beside_dumps(choice, &runs, warnings) ||
                    read_best(choice, scheduler, &runs, warnings, error));
    runs_free(&runs);
    return is_read;
}
