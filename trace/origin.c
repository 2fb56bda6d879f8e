#include "trace/origin.h"

/* A new profiler counts its steps anew, and a job that is resumed has new processes. Each alone is
 * no proof of another run. */
static bool check_windows(const struct file_origin *earlier, const struct file_origin *later,
                          bool *has_warned, string_vec *warnings, struct error *error)
{
    const struct origin *first = &earlier->origin, *second = &later->origin;
    bool is_new_process = first->process && second->process && first->process != second->process,
         have_steps = first->has_steps && second->has_steps,
         steps_go_on = have_steps && second->first_step >= first->last_step;
    if (later->window.start < earlier->window.end)
        return FAIL(error, "%s and %s both hold rank %d at the same time; give only one",
                    earlier->path, later->path, later->rank);
    if (is_new_process && !steps_go_on)
        return FAIL(error,
                    "%s and %s are from different runs: rank %d is another process in each; give "
                    "the files of one run",
                    earlier->path, later->path, later->rank);
    if (!*has_warned && (is_new_process || (have_steps && !steps_go_on))) {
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
