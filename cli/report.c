#include "report/report.h"
#include "base/output.h"
#include "cli/cli.h"

static const char help[] =
    "Usage: ddptrace report [OPTION...] INPUT...\n"
    "Say which rank holds up the job. INPUT is rank files, PyTorch profiler traces, or folders.\n"
    "\n"
    "  --format text|json   (default: text)\n"
    "  -o, --output FILE    write there, not to standard output\n"
    "  --steps FIRST:LAST   only these steps, both included\n"
    "  --last TIME          only the end of the run, such as 10m\n"
    "  --run NAME           that run of the folder, not the newest\n"
    "  --hang-after TIME    how long a job that still runs must wait to count as hung (default: "
    "60s)\n"
    "\n"
    "Example: ddptrace report run\n";

enum {
    OPTION_FORMAT = OPTION_OWN,
    OPTION_HANG_AFTER
};

struct request {
    struct input_choice input;
    int64_t hang_after;
    void (*view)(FILE *, const struct analysis *);
};

static bool write_report(const struct alignment *alignment, const void *context,
                         struct error *error)
{
    const struct request *request = context;
    struct output output;
    if (!output_open(&output, request->input.output, false, error))
        return false;
    struct analysis analysis;
    analysis_run(&analysis, alignment, &request->input.steps, request->hang_after);
    request->view(output.stream, &analysis);
    analysis_free(&analysis);
    return output_commit(&output, error);
}

static bool take_option(struct request *request, int option)
{
    if (option == 'o')
        request->input.output = optarg;
    else if (option == OPTION_HANG_AFTER)
        return parse_duration("report", "--hang-after", optarg, &request->hang_after);
    else if (option == OPTION_FORMAT && (!strcmp(optarg, "text") || !strcmp(optarg, "json")))
        request->view = optarg[0] == 't' ? report_text : report_json;
    else if (option == OPTION_FORMAT)
        return !usage_error("report", "--format takes text or json, not '%s'", optarg);
    else
        return take_input_option("report", option, &request->input);
    return true;
}

int command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"output", required_argument, NULL, 'o'},
        {"steps", required_argument, NULL, OPTION_STEPS},
        {"run", required_argument, NULL, OPTION_RUN},
        {"last", required_argument, NULL, OPTION_LAST},
        {"hang-after", required_argument, NULL, OPTION_HANG_AFTER},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.hang_after = 60 * SECOND, .view = report_text};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (!take_option(&request, option))
            return STATUS_USAGE;
    }
    request.input.inputs = argv + optind + 1;
    request.input.count = argc - optind - 1;
    if (request.input.count == 0)
        return usage_error("report", "report needs a file or folder to read");
    return with_aligned_job(&request.input, write_report, &request);
}
