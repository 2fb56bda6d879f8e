#include "base/output.h"
#include "cli/cli.h"
#include "report/json/json_comparison.h"
#include "report/text/text_comparison.h"

static const char help[] =
    "Usage: ddptrace compare [OPTION...] BEFORE AFTER\n"
    "Show what changed between two runs. Each is a folder or a file, recorded or profiled.\n"
    "\n"
    "  --format text|json   (default: text)\n"
    "  -o, --output FILE    write there, not to standard output\n"
    "  --steps FIRST:LAST   only these steps of both, both included\n"
    "  --last TIME          only the end of each run, such as 10m\n"
    "  --before-run NAME    that run of BEFORE, not the newest\n"
    "  --after-run NAME     that run of AFTER\n" COMM_KERNEL_HELP THREADS_HELP "\n"
    "Example: ddptrace compare monday tuesday\n";

enum {
    OPTION_FORMAT = OPTION_OWN,
    OPTION_BEFORE_RUN,
    OPTION_AFTER_RUN
};

struct request {
    struct input_choice inputs[SIDE_COUNT];
    void (*view)(FILE *, const struct comparison *);
    const struct analysis *before;
    int status;
};

static bool write_comparison(const struct alignment *alignment, void *context, struct error *error)
{
    const struct request *request = context;
    struct output output;
    if (!output_open(&output, request->inputs[AFTER].output, error))
        return false;
    struct analysis after;
    struct comparison comparison;
    analysis_run(&after, alignment, &request->inputs[AFTER].steps, DEFAULT_HANG_AFTER);
    comparison_make(&comparison, request->before, &after);
    request->view(output.stream, &comparison);
    comparison_free(&comparison);
    analysis_free(&after);
    return output_commit(&output, error);
}

static bool go_on_to_after(const struct alignment *alignment, void *context, struct error *error)
{
    struct request *request = context;
    struct analysis before;
    (void)error;
    analysis_run(&before, alignment, &request->inputs[BEFORE].steps, DEFAULT_HANG_AFTER);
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
    if (option == 'o')
        both->output = optarg;
    else if (option == OPTION_BEFORE_RUN)
        both->job.run = optarg;
    else if (option == OPTION_AFTER_RUN)
        *after_run = optarg;
    else if (option == OPTION_FORMAT && (!strcmp(optarg, "text") || !strcmp(optarg, "json")))
        request->view = optarg[0] == 't' ? comparison_text : comparison_json;
    else if (option == OPTION_FORMAT)
        return !usage_error("compare", "--format takes text or json, not '%s'", optarg);
    else
        return take_input_option("compare", option, both);
    return true;
}

int command_compare(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"output", required_argument, NULL, 'o'},
        {"steps", required_argument, NULL, OPTION_STEPS},
        {"last", required_argument, NULL, OPTION_LAST},
        {"comm-kernel", required_argument, NULL, OPTION_COMM_KERNEL},
        {"threads", required_argument, NULL, OPTION_THREADS},
        {"before-run", required_argument, NULL, OPTION_BEFORE_RUN},
        {"after-run", required_argument, NULL, OPTION_AFTER_RUN},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.view = comparison_text};
    const char *after_run = NULL;
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (!take_option(&request, option, &after_run))
            return STATUS_USAGE;
    }
    if (argc - optind - 1 != SIDE_COUNT)
        return usage_error("compare", "compare needs two folders or files: before and after");
    request.inputs[BEFORE].job.inputs.names = operands(argc, argv);
    request.inputs[BEFORE].job.inputs.names.count = 1;
    request.inputs[BEFORE].sharding = SHARD_NEVER;
    request.inputs[AFTER] = request.inputs[BEFORE];
    request.inputs[AFTER].job.inputs.names.items++;
    request.inputs[AFTER].job.run = after_run;
    int status = with_aligned_job("compare", &request.inputs[BEFORE], go_on_to_after, &request);
    return status == STATUS_DONE ? request.status : status;
}
