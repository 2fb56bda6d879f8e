#include "cli/input_options.h"

#define MAX_THREADS 4096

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

static bool parse_threads(const char *command, const char *text, int *threads)
{
    int64_t count = text_to_int(text_of(text));
    if (count < 1) {
        usage_error(command, "--threads takes a number from 1 up, not '%s'", text);
        return false;
    }
    *threads = (int)min64(count, MAX_THREADS);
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
    if (option == 'o')
        choice->output = optarg;
    else if (option == OPTION_RUN)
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
