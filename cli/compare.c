/* ddptrace compare: analyses two runs and writes what changed. */
#include "analysis/windows/run_analysis.h"
#include "base/output.h"
#include "cli/aligned_job.h"
#include "cli/commands.h"
#include "cli/view_choice.h"

// clang-format off
static const char help[] =
    "Usage: ddptrace compare [OPTION...] BEFORE AFTER\n"
    "Show which findings came and went between two runs, and what else changed.\n"
    "Each run is a file, a folder, an archive or -, as for report.\n"
    "\n"
    "  --format FORMAT      %s\n"
    OUTPUT_HELP
    "  --steps FIRST:LAST   only these steps of both, both included\n"
    "  --last TIME          only the end of each run, such as 10m\n"
    "  --before-run NAME    that run of BEFORE, not the newest\n"
    "  --after-run NAME     that run of AFTER\n"
    COMM_KERNEL_HELP
    THREADS_HELP
    "\n"
    "Example: ddptrace compare monday tuesday\n";
// clang-format on

void help_of_compare(FILE *out)
{
    fprintf(out, help, view_names_formats(comparison_views, LIST_IN_HELP).text);
}

enum {
    OPTION_FORMAT = OPTION_OWN,
    OPTION_BEFORE_RUN,
    OPTION_AFTER_RUN
};

struct request {
    struct input_choice inputs[SIDE_COUNT];
    const char *format;
    const struct view *view;
    const struct analysis *before;
    int status;
};

static bool write_comparison(struct windows *windows, void *context, struct error *error)
{
    const struct request *request = context;
    struct output output;
    if (!output_open(&output, request->inputs[AFTER].output, error))
        return false;
    struct analysis after;
    struct comparison comparison;
    run_analysis_make(&after, windows, DEFAULT_HANG_AFTER);
    comparison_make(&comparison, request->before, &after);
    request->view->write_comparison(output.stream, &comparison);
    comparison_free(&comparison);
    analysis_free(&after);
    return output_commit(&output, error);
}

static bool analyse_before(struct windows *windows, void *context, struct error *error)
{
    struct request *request = context;
    struct analysis before;
    (void)error;
    run_analysis_make(&before, windows, DEFAULT_HANG_AFTER);
    request->before = &before;
    request->status =
        with_aligned_job("compare", &request->inputs[AFTER], write_comparison, request);
    request->before = NULL;
    analysis_free(&before);
    return true;
}

static bool take_option(struct request *request, int option, const char **after_run)
{
    struct input_choice *both = &request->inputs[BEFORE];
    if (option == OPTION_BEFORE_RUN)
        both->job.run = optarg;
    else if (option == OPTION_AFTER_RUN)
        *after_run = optarg;
    else if (option == OPTION_FORMAT)
        request->format = optarg;
    else
        return take_input_option("compare", option, both);
    return true;
}

int command_compare(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        OUTPUT_ROW,
        STEPS_ROW,
        LAST_ROW,
        COMM_KERNEL_ROW,
        THREADS_ROW,
        {"before-run", required_argument, NULL, OPTION_BEFORE_RUN},
        {"after-run", required_argument, NULL, OPTION_AFTER_RUN},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {0};
    const char *after_run = NULL;
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return print_help(help_of_compare);
        if (!take_option(&request, option, &after_run))
            return STATUS_USAGE;
    }
    const char *format =
        choose_format(comparison_views, request.format, request.inputs[BEFORE].output);
    request.view = choose_view("compare", comparison_views, format, NULL);
    if (!request.view)
        return STATUS_USAGE;
    if (argc - optind - 1 != SIDE_COUNT)
        return usage_error("compare", "compare needs two folders or files: before and after");
    request.inputs[BEFORE].job.inputs.names = operands(argc, argv);
    request.inputs[BEFORE].job.inputs.names.count = 1;
    request.inputs[BEFORE].sharding = SHARD_NEVER;
    request.inputs[AFTER] = request.inputs[BEFORE];
    request.inputs[AFTER].job.inputs.names.items++;
    request.inputs[AFTER].job.run = after_run;
    int status = with_aligned_job("compare", &request.inputs[BEFORE], analyse_before, &request);
    return status == STATUS_DONE ? request.status : status;
}
