/* ddptrace report: analyses one job and writes a view of the result. */
#include "analysis/hang/restatements.h"
#include "analysis/windows/run_analysis.h"
#include "base/output.h"
#include "cli/aligned_job.h"
#include "cli/commands.h"
#include "cli/fail_on.h"
#include "cli/view_choice.h"

// clang-format off
static const char help[] =
    "Usage: ddptrace report [OPTION...] INPUT...\n"
    "Say what slows the job and what to try, with the largest gain first.\n"
    "INPUT is rank files, PyTorch profiler traces, Nsight Systems exports, Flight Recorder dumps,\n"
    "NCCL Inspector logs, or job logs with NCCL watchdog lines.\n"
    CONTAINERS_HELP
    "\n"
    "  --format FORMAT      %s\n"
    "  --all                as text, every rank and row and not only the worst\n"
    "  --table TABLE        for %s: %s\n"
    OUTPUT_HELP
    STEPS_HELP
    LAST_HELP
    RUN_HELP
    "  --hang-after TIME    how long a job that still runs must wait to count as hung "
    "(default: 60s)\n"
    "  --fail-on LIST       exit with status 4 on any in a list such as hang,crash:\n"
    "                       finding|hang|crash|inconclusive, or a kind of finding:\n"
    "                       slow_rank|stall|imbalance|gc|pipeline_stage|pipeline_bubble|\n"
    "                       input|launch|exposed_transfer|slow_link|slowdown|jitter\n"
    "  --fail-on-straggler  exit with status 3 if a rank is named\n"
    COMM_KERNEL_HELP
    THREADS_HELP
    MPI_HELP
    "\n"
    "Example: ddptrace report run -o run.html\n";
// clang-format on

void help_of_report(FILE *out)
{
    fprintf(out, help, view_names_formats(report_views, LIST_IN_HELP).text,
            view_names_formats_with_tables(report_views).text,
            view_names_tables(report_views, LIST_IN_HELP).text);
}

enum {
    OPTION_FORMAT = OPTION_OWN,
    OPTION_TABLE,
    OPTION_ALL,
    OPTION_HANG_AFTER,
    OPTION_FAIL_ON,
    OPTION_FAIL_ON_STRAGGLER
};

struct request {
    struct input_choice input;
    int64_t hang_after;
    const char *format, *table;
    const struct view *view;
    struct view_options view_options;
    struct fail_on fail_on;
    bool fails_on_straggler;
    int status; /* for a report that was written */
};

static bool write_report(struct windows *windows, void *context, struct error *error)
{
    struct request *request = context;
    struct output output;
    if (!output_open(&output, request->input.output, error))
        return false;
    struct analysis analysis;
    run_analysis_make(&analysis, windows, request->hang_after);
    /* Scripts that read JSON have always had these warnings beside a hang. */
    if (analysis.crash.first ||
        (hang_is_news(&analysis.hang) && strcmp(request->view->format, "json") != 0))
        restatements_drop(windows->job);
    request->view->write_report(output.stream, &analysis, &request->view_options);
    if (request->fails_on_straggler && analysis.verdict == VERDICT_STRAGGLER)
        request->status = STATUS_STRAGGLER;
    else if (fail_on_applies(&request->fail_on, &analysis))
        request->status = STATUS_FOUND;
    analysis_free(&analysis);
    return output_commit(&output, error);
}

static bool take_option(struct request *request, int option)
{
    if (option == OPTION_HANG_AFTER)
        return parse_duration("report", "--hang-after", optarg, &request->hang_after);
    else if (option == OPTION_FAIL_ON)
        return fail_on_parse(&request->fail_on, optarg);
    else if (option == OPTION_FORMAT)
        request->format = optarg;
    else if (option == OPTION_ALL)
        request->view_options.shows_all = true;
    else if (option == OPTION_TABLE)
        request->table = optarg;
    else if (option == OPTION_FAIL_ON_STRAGGLER)
        request->fails_on_straggler = true;
    else
        return take_input_option("report", option, &request->input);
    return true;
}

int command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"f", required_argument, NULL, OPTION_FORMAT}, /* an old abbreviation of --format */
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"all", no_argument, NULL, OPTION_ALL},
        {"table", required_argument, NULL, OPTION_TABLE},
        OUTPUT_ROW,
        STEPS_ROW,
        JOB_ROWS,
        {"hang-after", required_argument, NULL, OPTION_HANG_AFTER},
        {"fail-on", required_argument, NULL, OPTION_FAIL_ON},
        {"fail-on-straggler", no_argument, NULL, OPTION_FAIL_ON_STRAGGLER},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.hang_after = DEFAULT_HANG_AFTER};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return print_help(help_of_report);
        if (!take_option(&request, option))
            return STATUS_USAGE;
    }
    const char *format = choose_format(report_views, request.format, request.input.output);
    request.view = choose_view("report", report_views, format, request.table);
    if (!request.view)
        return STATUS_USAGE;
    request.input.job.inputs.names = operands(argc, argv);
    if (request.input.job.inputs.names.count == 0)
        return usage_error("report", "report needs a file or folder to read");
    int status = with_aligned_job("report", &request.input, write_report, &request);
    return status == STATUS_DONE ? request.status : status;
}
