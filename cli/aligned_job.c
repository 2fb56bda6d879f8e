#include "cli/aligned_job.h"

#include "cli/commands.h"
#include "merger/timeline/chrome_writer.h"
#include "merger/timeline/perfetto_writer.h"
#include "trace/load/copies.h"
#include "trace/load/summarize.h"
#include "trace/load/unpack.h"

static bool check_output(const struct job *job, const char *output, struct error *error)
{
    bool is_safe = true;
    VEC_EACH (summary, job->ranks) {
        VEC_EACH (source, summary->sources) {
            is_safe = is_safe && inputs_check_not_output(output, source->path, error);
            VEC_EACH (part, source->earlier_parts)
                is_safe = is_safe && inputs_check_not_output(output, *part, error);
        }
    }
    return is_safe;
}

static int run_as_leader(struct scheduler *scheduler, const struct input_choice *choice,
                         const struct job_request *request,
                         bool (*use)(struct windows *, void *, struct error *), void *context)
{
    struct job job;
    struct error error;
    bool done =
        job_load(&job, scheduler, request, &error) && check_output(&job, choice->output, &error);
    if (done) {
        struct windows windows;
        windows_make(&windows, &job, request->needs.is_literal);
        done = windows_choose_steps(&windows, &choice->steps, &error) &&
               use(&windows, context, &error);
        windows_free(&windows);
    }
    VEC_EACH (warning, job.warnings)
        say("warning: %s", *warning);
    if (!done)
        say("%s", error.text);
    job_free(&job);
    return done ? STATUS_DONE : STATUS_FAILED;
}

int with_aligned_job(const char *command, const struct input_choice *choice,
                     bool (*use)(struct windows *, void *, struct error *), void *context)
{
    static const struct task_kind *const tasks[] = {
        &inputs_task,    &unpack_task, &identify_task, &copies_task,
        &summarize_task, &chrome_task, &perfetto_task, NULL};
    tune_allocator();
    struct link link;
    struct error error;
    if (!sharding_join(command, choice->sharding, &link, &error)) {
        say("%s", error.text);
        return STATUS_FAILED;
    }
    struct scheduler scheduler = {choice->threads, link.size ? &link : NULL,
                                  .timeout = sharding_timeout()};
    struct job_request request = choice->job;
    char *purpose = xformat("%s %s %s", command, choice->output ? choice->output : "-",
                            request.run ? request.run : "");
    request.inputs.purpose = purpose;
    request.inputs.output = choice->output;
    int status = STATUS_DONE;
    if (link.self == 0)
        status = run_as_leader(&scheduler, choice, &request, use, context);
    else
        scheduler_serve(&scheduler, tasks, &request.inputs);
    free(purpose);
    if (scheduler.link)
        sharding_expect_end();
    scheduler_end(&scheduler, status);
    unpack_forget();
    return status;
}
