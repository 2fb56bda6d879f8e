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
    "  --run NAME           that run of the folder, not the newest\n"
    "\n"
    "Example: ddptrace report run\n";

struct request {
    struct input_choice input;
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
    analysis_run(&analysis, alignment, &request->input.steps);
    request->view(output.stream, &analysis);
    analysis_free(&analysis);
    return output_commit(&output, error);
}

int command_report(int argc, char **argv)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, OPTION_OWN},
        {"output", required_argument, NULL, 'o'},
        {"steps", required_argument, NULL, OPTION_STEPS},
        {"run", required_argument, NULL, OPTION_RUN},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct request request = {.view = report_text};
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option == 'o')
            request.input.output = optarg;
        else if (option == OPTION_RUN)
            request.input.run = optarg;
        else if (option == OPTION_OWN && (!strcmp(optarg, "text") || !strcmp(optarg, "json")))
            request.view = optarg[0] == 't' ? report_text : report_json;
        else if (option == OPTION_OWN)
            return usage_error("report", "--format takes text or json, not '%s'", optarg);
        else if (option != OPTION_STEPS || !parse_steps("report", optarg, &request.input.steps))
            return STATUS_USAGE;
    }
    request.input.inputs = argv + optind + 1;
    request.input.count = argc - optind - 1;
    if (request.input.count == 0)
        return usage_error("report", "report needs a file or folder to read");
    return with_aligned_job(&request.input, write_report, &request);
}
