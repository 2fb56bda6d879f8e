#include "cli/cli.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#include "cli/spelling.h"
#include "merger/timeline/chrome_writer.h"
#include "merger/timeline/perfetto_writer.h"
#include "trace/load/summarize.h"

#define MOST_THREADS 4096

int usage_error(const char *command, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    say("%s; see 'ddptrace %s%s--help'", message, command, command[0] ? " " : "");
    return STATUS_USAGE;
}

/* getopt moves past a word only when it is through with its letters. */
static const char *refused_word(char **argv, int index_before)
{
    bool is_past = optind > index_before && argv[optind][0] == '-' && argv[optind][1];
    return argv[is_past ? optind : optind + 1];
}

static void refuse_option(const char *command, const char *given, const struct option *options)
{
    const char *name = given + strspn(given, "-");
    struct guess guess = {.word = {name, strcspn(name, "=")}};
    for (const struct option *option = options; option->name; option++)
        guess_consider(&guess, option->name);
    if (guess.best && text_is(guess.word, guess.best) && name == given + 2)
        usage_error(command, "--%s takes no value", guess.best);
    else if (guess.best)
        usage_error(command, "%s has no option %s (did you mean --%s?)", command, given,
                    guess.best);
    else
        usage_error(command, "%s has no option %s", command, given);
}

int next_option(int argc, char **argv, const char *letters, const struct option *options)
{
    opterr = 0;
    int before = optind, option = getopt_long(argc - 1, argv + 1, letters, options, NULL);
    if (option == ':')
        usage_error(argv[1], "%s needs a value", argv[optind]);
    else if (option == '?')
        refuse_option(argv[1], refused_word(argv, before), options);
    return option == ':' ? '?' : option;
}

/* Takes "A:B", "A:", ":B" or "A". */
static bool parse_steps(const char *command, const char *text, struct step_range *range)
{
    const char *colon = strchr(text, ':');
    struct text first = {text, colon ? (size_t)(colon - text) : strlen(text)};
    struct text last = colon ? text_of(colon + 1) : first;
    *range = (struct step_range){.first = first.length ? text_to_int(first) : 0,
                                 .last = last.length ? text_to_int(last) : INT64_MAX,
                                 .given = true};
    if (first.length + last.length && range->first >= 0 && range->last >= range->first)
        return true;
    usage_error(command, "--steps takes FIRST:LAST, such as 10:20, not '%s'", text);
    return false;
}

bool parse_duration(const char *command, const char *option, const char *text, int64_t *duration)
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {{"", SECOND},       {"ms", MILLISECOND},  {"s", SECOND},
                 {"m", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND}};
    const char *unit = text + strspn(text, "0123456789.");
    char *end;
    double number = strtod(text, &end);
    for (size_t i = 0; end == unit && number > 0 && i < COUNT_OF(units); i++) {
        if (strcmp(unit, units[i].name) == 0) {
            *duration = (int64_t)fmin(ceil(number * (double)units[i].length), (double)MAX_DURATION);
            return true;
        }
    }
    usage_error(command, "%s takes a time above zero, such as 30s, 10m or 2h, not '%s'", option,
                text);
    return false;
}

static bool parse_threads(const char *command, const char *text, int *threads)
{
    int64_t count = text_to_int(text_of(text));
    if (count < 1) {
        usage_error(command, "--threads takes a number from 1 up, not '%s'", text);
        return false;
    }
    *threads = (int)min64(count, MOST_THREADS);
    return true;
}

static bool add_comm_kernel(const char *command, const char *text, struct comm_patterns *patterns)
{
    if (comm_patterns_add(patterns, text))
        return true;
    usage_error(command, "--comm-kernel takes " COMM_PATTERN_RULE ", not '%.80s'", text);
    return false;
}

bool take_input_option(const char *command, int option, struct input_choice *choice)
{
    if (option == OPTION_RUN)
        choice->job.run = optarg;
    else if (option == OPTION_MPI || option == OPTION_NO_MPI)
        choice->sharding = option == OPTION_MPI ? SHARD_ALWAYS : SHARD_NEVER;
    else
        return (option == OPTION_STEPS && parse_steps(command, optarg, &choice->steps)) ||
               (option == OPTION_THREADS && parse_threads(command, optarg, &choice->threads)) ||
               (option == OPTION_COMM_KERNEL &&
                add_comm_kernel(command, optarg, &choice->job.needs.comm_kernels)) ||
               (option == OPTION_LAST &&
                parse_duration(command, "--last", optarg, &choice->job.last));
    return true;
}

string_vec operands(int argc, char **argv)
{
    return (string_vec){argv + optind + 1, .count = argc - optind - 1};
}

static bool check_output(const struct job *job, const char *output, struct error *error)
{
    bool spares = true;
    VEC_EACH (summary, job->ranks) {
        VEC_EACH (source, summary->sources) {
            spares = spares && input_is_spared(output, source->path, error);
            VEC_EACH (part, source->earlier_parts)
                spares = spares && input_is_spared(output, *part, error);
        }
    }
    return spares;
}

static int lead(struct scheduler *scheduler, const struct input_choice *choice,
                const struct job_request *request,
                bool (*use)(const struct alignment *, void *, struct error *), void *context)
{
    struct job job;
    struct error error;
    bool done =
        job_load(&job, scheduler, request, &error) && check_output(&job, choice->output, &error);
    if (done) {
        struct alignment alignment;
        alignment_make(&alignment, &job);
        done = alignment_check_steps(&alignment, &choice->steps, &error) &&
               use(&alignment, context, &error);
        alignment_free(&alignment);
    }
    VEC_EACH (warning, job.warnings)
        say("warning: %s", *warning);
    if (!done)
        say("%s", error.text);
    job_free(&job);
    return done ? STATUS_DONE : STATUS_FAILED;
}

int with_aligned_job(const char *command, const struct input_choice *choice,
                     bool (*use)(const struct alignment *, void *, struct error *), void *context)
{
    static const struct task_kind *const tasks[] = {&inputs_task, &identify_task, &summarize_task,
                                                    &chrome_task, &perfetto_task, NULL};
    tune_allocator();
    struct link link;
    struct error error;
    if (!sharding_join(command, choice->sharding, &link, &error)) {
        say("%s", error.text);
        return STATUS_FAILED;
    }
    struct scheduler scheduler = {choice->threads, link.size ? &link : NULL,
                                  .patience = sharding_patience()};
    struct job_request request = choice->job;
    char *purpose = xformat("%s %s %s", command, choice->output ? choice->output : "-",
                            request.run ? request.run : "");
    request.inputs.purpose = purpose;
    request.inputs.output = choice->output;
    int status = STATUS_DONE;
    if (link.self == 0)
        status = lead(&scheduler, choice, &request, use, context);
    else
        scheduler_serve(&scheduler, tasks, &request.inputs);
    free(purpose);
    if (scheduler.link)
        sharding_expect_end();
    scheduler_end(&scheduler, status);
    return status;
}
