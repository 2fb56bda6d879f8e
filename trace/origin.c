#include "trace/origin.h"

#include "trace/json/json.h"

/* For traces without ids. One job that starts a profiler again is taken to do so within this. */
#define LONGEST_PAUSE (600 * SECOND)
/* For traces without steps, where one id is all the proof. A job takes longer to start again. */
#define SHORTEST_RESTART (10 * SECOND)

void origin_note_id(struct origin *origin, const struct trace_event *event)
{
    int64_t id = json_int(json_member(event->args, "External id"));
    if (id <= 0)
        return;
    origin->first_id = origin->first_id ? min64(origin->first_id, id) : id;
    origin->last_id = max64(origin->last_id, id);
}

static bool has_new_pid(const struct origin *first, const struct origin *second)
{
    return first->process && second->process && first->process != second->process;
}

/* Two windows may share a step, but not all of their steps. */
static bool steps_go_on(const struct origin *first, const struct origin *second)
{
    return first->has_steps && second->has_steps && second->first_step >= first->last_step &&
           second->first_step > first->first_step;
}

bool origin_is_rerun(const struct file_origin *earlier, const struct file_origin *later)
{
    const struct origin *first = &earlier->origin, *second = &later->origin;
    if (steps_go_on(first, second))
        return false;
    if (has_new_pid(first, second))
        return true;
    /* A container gives each run the same pids. */
    double pause = (double)later->window.start - (double)earlier->window.end;
    bool steps_repeat = first->has_steps && second->has_steps;
    bool has_one_id = !steps_repeat && first->first_id == first->last_id;
    if (first->last_id && second->first_id)
        return second->first_id <= first->last_id && (!has_one_id || pause > SHORTEST_RESTART);
    return steps_repeat && pause > LONGEST_PAUSE;
}

/* A new profiler counts its steps anew, and a job that is resumed has new processes. Each alone is
 * no proof of another run. */
static bool check_windows(const struct file_origin *earlier, const struct file_origin *later,
                          bool *has_warned, string_vec *warnings, struct error *error)
{
    const struct origin *first = &earlier->origin, *second = &later->origin;
    bool is_new_process = has_new_pid(first, second),
         have_steps = first->has_steps && second->has_steps, goes_on = steps_go_on(first, second);
    if (later->window.start < earlier->window.end)
        return FAIL(error, "%s and %s both hold rank %d at the same time; give only one",
                    earlier->path, later->path, later->rank);
    if (is_new_process && !goes_on)
        return FAIL(error,
                    "%s and %s are from different runs: rank %d is another process in each; give "
                    "the files of one run",
                    earlier->path, later->path, later->rank);
    if (!*has_warned && (is_new_process || (have_steps && !goes_on))) {
        WARN(warnings, "%s and %s are read as windows of one run, though %s.", earlier->path,
             later->path,
             is_new_process ? "another process wrote the second" : "their step numbers repeat");
        *has_warned = true;
    }
    return true;
}

bool origin_check_one_job(const file_origin_vec *files, string_vec *warnings, struct error *error)
{
    const struct file_origin *sized = NULL;
    bool has_warned = false;
    VEC_EACH (file, *files) {
        if (sized && file->world_size && file->world_size != sized->world_size)
            return FAIL(error, "%s and %s are from different jobs: their world sizes are %d and %d",
                        sized->path, file->path, sized->world_size, file->world_size);
        sized = file->world_size ? file : sized;
        if (file > files->items && file->rank >= 0 && file[-1].rank == file->rank &&
            !check_windows(file - 1, file, &has_warned, warnings, error))
            return false;
    }
    return true;
}
