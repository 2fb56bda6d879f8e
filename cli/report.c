#include "base/output.h"
#include "cli/cli.h"
#include "report/csv/csv_report.h"
#include "report/html/html_report.h"
#include "report/json/json_report.h"
#include "report/text/text_report.h"

static const char help[] =
    "Usage: ddptrace report [OPTION...] INPUT...\n"
    "Say which rank holds up the job, why, and what fixing it would gain.\n"
    "INPUT is rank files, PyTorch profiler traces, or folders.\n"
    "\n"
    "  --format FORMAT      text (the default), html, json or csv\n"
    "  --all                as text, every rank and row and not only the worst\n"
    "  --table TABLE        for csv: ranks (the default), steps or collectives\n"
    "  -o, --output FILE    write there, not to standard output\n"
    "  --steps FIRST:LAST   only these steps, both included\n"
    "  --last TIME          only the end of the run, such as 10m\n"
    "  --run NAME           that run of the folder, not the newest\n"
    "  --hang-after TIME    how long a job that still runs must wait to count as hung (default: "
    "60s)\n"
    "  --fail-on-straggler  exit with status 3 if a rank is named\n" COMM_KERNEL_HELP THREADS_HELP
        MPI_HELP "\n"
    "Example: ddptrace report run --format html -o run.html\n";

enum {
    OPTION_FORMAT = OPTION_OWN,
    OPTION_TABLE,
    OPTION_ALL,
    OPTION_HANG_AFTER,
    OPTION_FAIL_ON_STRAGGLER
};

struct request {
    struct input_choice input;
    int64_t hang_after;
    const char *format, *table;
    void (*view)(FILE *, const struct analysis *);
    bool shows_all, fails_on_straggler, found_straggler;
};

static bool write_report(const struct alignment *alignment, void *context, struct error *error)
{
    struct request *request = context;
    struct output output;
    if (!output_open(&output, request->input.output, error))
        return false;
    struct analysis analysis;
    analysis_run(&analysis, alignment, &request->input.steps, request->hang_after);
    request->view(output.stream, &analysis);
    request->found_straggler = analysis.verdict == VERDICT_STRAGGLER;
    analysis_free(&analysis);
    return output_commit(&output, error);
}

static bool take_option(struct request *request, int option)
{
    if (option == 'o')
        request->input.output = optarg;
    else if (option == OPTION_HANG_AFTER)
        return parse_duration("report", "--hang-after", optarg, &request->hang_after);
    else if (option == OPTION_FORMAT)
        request->format = optarg;
    else if (option == OPTION_ALL)
        request->shows_all = true;
    else if (option == OPTION_TABLE)
        request->table = optarg;
    else if (option == OPTION_FAIL_ON_STRAGGLER)
        request->fails_on_straggler = true;
    else
        return take_input_option("report", option, &request->input);
    return true;
}

static bool choose_view(struct request *request)
{
    static const struct {
        const char *format, *table;
        void (*view)(FILE *, const struct analysis *);
    } views[] = {
        {"text", NULL, report_text},        {"html", NULL, report_html},
        {"json", NULL, report_json},        {"csv", "ranks", report_csv_ranks},
        {"csv", "steps", report_csv_steps}, {"csv", "collectives", report_csv_collectives}};
    bool is_format = false;
    for (size_t i = 0; i < COUNT_OF(views) && !request->view; i++) {
        if (strcmp(request->format, views[i].format) != 0)
            continue;
        is_format = true;
        if (!request->table || (views[i].table && strcmp(request->table, views[i].table) == 0))
            request->view = views[i].view;
    }
    if (!is_format)
        usage_error("report", "--format takes text, html, json or csv, not '%s'", request->format);
    else if (!request->view && strcmp(request->format, "csv") != 0)
        usage_error("report", "--table goes with --format csv");
    else if (!request->view)
        usage_error("report", "--table takes ranks, steps or collectives, not '%s'",
                    request->table);
    if (request->view == report_text && request->shows_all)
        request->view = report_text_in_full;
    return request->view;
}

int command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"f", required_argument, NULL, OPTION_FORMAT}, /* which once was short for --format alone */
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"all", no_argument, NULL, OPTION_ALL},
        {"table", required_argument, NULL, OPTION_TABLE},
        {"output", required_argument, NULL, 'o'},
        {"steps", required_argument, NULL, OPTION_STEPS},
        {"run", required_argument, NULL, OPTION_RUN},
        {"last", required_argument, NULL, OPTION_LAST},
        {"comm-kernel", required_argument, NULL, OPTION_COMM_KERNEL},
        {"threads", required_argument, NULL, OPTION_THREADS},
        {"mpi", no_argument, NULL, OPTION_MPI},
        {"no-mpi", no_argument, NULL, OPTION_NO_MPI},
        {"hang-after", required_argument, NULL, OPTION_HANG_AFTER},
        {"fail-on-straggler", no_argument, NULL, OPTION_FAIL_ON_STRAGGLER},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.hang_after = DEFAULT_HANG_AFTER, .format = "text"};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (!take_option(&request, option))
            return STATUS_USAGE;
    }
    if (!choose_view(&request))
        return STATUS_USAGE;
    request.input.job.inputs.names = operands(argc, argv);
    if (request.input.job.inputs.names.count == 0)
        return usage_error("report", "report needs a file or folder to read");
    int status = with_aligned_job("report", &request.input, write_report, &request);
    return status == STATUS_DONE && request.fails_on_straggler && request.found_straggler
               ? STATUS_STRAGGLER
               : status;
}
