#include "base/output.h"
#include "cli/cli.h"
#include "merger/timeline.h"

static const char help[] =
    "Usage: ddptrace merge -o FILE [OPTION...] INPUT...\n"
    "Write all ranks as one timeline on one clock, for https://ui.perfetto.dev.\n"
    "INPUT is rank files, PyTorch profiler traces, or folders.\n"
    "\n"
    "  -o, --output FILE    ending in .json or .json.gz; - is standard output\n"
    "  --steps FIRST:LAST   only these steps, both included\n"
    "  --ranks LIST         only these ranks, such as 0,4-7; all still serve to align the clocks\n"
    "  --last TIME          only the end of the run, such as 10m\n"
    "  --run NAME           that run of the folder, not the newest\n" THREADS_HELP MPI_HELP "\n"
    "Example: ddptrace merge run -o run.json.gz\n";

struct request {
    struct input_choice input;
    struct timeline_selection selection;
};

static bool check_ranks(struct job *job, const int_vec *ranks, struct error *error)
{
    int_vec absent = {0};
    VEC_EACH (rank, *ranks)
        if (job_slot(job, *rank) < 0)
            VEC_PUSH(absent, *rank);
    char *list = rank_list_format(absent.items, absent.count);
    bool usable = absent.count == 0 || absent.count < ranks->count;
    if (!usable)
        error_set(error, "--ranks selects nothing: there is no file for %s", list);
    else if (absent.count)
        WARN(&job->warnings, "--ranks: there is no file for %s.", list);
    free(list);
    VEC_FREE(absent);
    return usable;
}

static bool write_timeline(const struct alignment *alignment, void *context, struct error *error)
{
    const struct request *request = context;
    const char *path = request->input.output;
    struct output output;
    if (!check_ranks(alignment->job, &request->selection.ranks, error) ||
        !output_open(&output, path, error))
        return false;
    if (timeline_write(&output, string_ends(path, ".gz"), alignment, &request->selection, error))
        return output_commit(&output, error);
    output_discard(&output);
    return false;
}

static int merge(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"steps", required_argument, NULL, OPTION_STEPS},
        {"ranks", required_argument, NULL, OPTION_OWN},
        {"run", required_argument, NULL, OPTION_RUN},
        {"last", required_argument, NULL, OPTION_LAST},
        {"threads", required_argument, NULL, OPTION_THREADS},
        {"mpi", no_argument, NULL, OPTION_MPI},
        {"no-mpi", no_argument, NULL, OPTION_NO_MPI},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct input_choice *input = &request->input;
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return fputs(help, stdout) < 0;
        if (option == 'o') {
            input->output = optarg;
        } else if (option == OPTION_OWN) {
            if (!rank_list_parse(text_of(optarg), &request->selection.ranks))
                return usage_error("merge", "--ranks takes a list such as 0,4-7, not '%s'", optarg);
        } else if (!take_input_option("merge", option, input)) {
            return STATUS_USAGE;
        }
    }
    input->job.inputs.names = operands(argc, argv);
    input->job.calls_only = true;
    if (!input->output || input->job.inputs.names.count == 0)
        return usage_error("merge", "merge needs -o FILE and a file or folder to read");
    if (!string_ends(input->output, ".json") && !string_ends(input->output, ".json.gz") &&
        strcmp(input->output, "-") != 0 && !text_starts(text_of(input->output), "/dev/"))
        return usage_error("merge", "%s: the name must end in .json or .json.gz", input->output);
    request->selection.steps = input->steps;
    VEC_SORT(request->selection.ranks, compare_int);
    return with_aligned_job("merge", input, write_timeline, request);
}

int command_merge(int argc, char **argv)
{
    struct request request = {0};
    int status = merge(argc, argv, &request);
    VEC_FREE(request.selection.ranks);
    return status;
}
