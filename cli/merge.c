/* ddptrace merge: selects steps and ranks, and writes them as one timeline. */
#include <inttypes.h>
#include <strings.h>

#include "analysis/detail.h"
#include "analysis/overlays.h"
#include "analysis/windows/run_analysis.h"
#include "cli/aligned_job.h"
#include "cli/commands.h"
#include "cli/fit.h"

// clang-format off
static const char help[] =
    "Usage: ddptrace merge -o FILE [OPTION...] INPUT...\n"
    "Write all ranks as one timeline on one clock, for https://ui.perfetto.dev.\n"
    "INPUT is rank files, PyTorch profiler traces, Nsight Systems exports, or NCCL Inspector logs.\n"
    CONTAINERS_HELP
    "\n"
    "  -o, --output FILE    ending in .pftrace (the smallest), .json or .json.gz; - is standard "
    "output\n"
    STEPS_HELP
    "  --ranks LIST         only these ranks, such as 0,4-7; all still serve to align the clocks\n"
    "  --worst              only the worst step, with the culprit and a few peers\n"
    "  --detail LEVEL       collectives|gpu|all (default: all)\n"
    "  --size-limit MB      above this, print a command for a smaller file (default: 500)\n"
    LAST_HELP
    RUN_HELP
    COMM_KERNEL_HELP
    THREADS_HELP
    MPI_HELP
    "\n"
    "Example: ddptrace merge run -o run.pftrace\n";
// clang-format on

void help_of_merge(FILE *out)
{
    fputs(help, out);
}

enum {
    OPTION_RANKS = OPTION_OWN,
    OPTION_WORST,
    OPTION_DETAIL,
    OPTION_SIZE_LIMIT
};

struct request {
    struct input_choice input;
    struct timeline_selection selection;
    bool wants_worst;
    int64_t size_limit;
};

static enum timeline_format format_of(const char *path)
{
    if (string_ends(path, ".pftrace"))
        return TIMELINE_PERFETTO;
    return string_ends(path, ".gz") ? TIMELINE_GZIP : TIMELINE_JSON;
}

static bool is_timeline_name(const char *path)
{
    return string_ends(path, ".pftrace") || string_ends(path, ".json") ||
           string_ends(path, ".json.gz") || strcmp(path, "-") == 0 ||
           text_starts(text_of(path), "/dev/");
}

static bool check_ranks(struct job *job, const int_vec *ranks, struct error *error)
{
    int_vec absent = {0};
    VEC_EACH (rank, *ranks)
        if (job_rank_index(job, *rank) < 0)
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

/* What is written, as the windows of the run are gone through. */
struct merging {
    struct timeline_selection *selection;
    const struct analysis *analysis;
    size_t worst_entry, worst_rank_index;
    struct interval *step_times, inferred_time;
    struct interval *spans;
    struct overlays overlays;
};

static void take_worst(const struct analysis *part, void *context)
{
    struct merging *merging = context;
    struct timeline_selection *selection = merging->selection;
    size_t rank_index = merging->worst_rank_index;
    size_t step = detail_step_of(part, merging->analysis, merging->worst_entry);
    if (step == NO_STEP)
        return;
    int64_t number = part->table.steps.items[step].number;
    selection->asked_steps = (struct step_range){number, number, number != UNKNOWN};
    if (selection->ranks.count == 0)
        selection->ranks =
            overlays_ranks_around(part, &merging->analysis->stragglers, step, rank_index);
    char *ranks = rank_list_format(selection->ranks.items, selection->ranks.count),
         where[32] = "the whole run";
    if (number != UNKNOWN)
        snprintf(where, sizeof where, "step %" PRId64, number);
    say("rank %d is latest in %s, by %s; writing ranks %s", part->job->ranks.items[rank_index].rank,
        where, format_duration(part->lateness[rank_index * part->table.steps.count + step]).text,
        ranks);
    free(ranks);
}

static bool choose_worst(struct merging *merging, struct windows *windows, struct error *error)
{
    const struct analysis *analysis = merging->analysis;
    if (!overlays_worst_cell(analysis, &merging->worst_entry, &merging->worst_rank_index))
        return FAIL(error, "--worst: no rank of %s and its peers can be compared with another",
                    summary_path(analysis->job->ranks.items));
    detail_visit(analysis, &(index_vec){&merging->worst_entry, .count = 1}, take_worst, merging);
    return !analysis->windows ||
           windows_choose_steps(windows, &merging->selection->asked_steps, error);
}

static void find_steps(const struct analysis *part, void *context)
{
    struct merging *merging = context;
    const struct step_table *table = &part->table;
    const struct step_range *asked = &merging->selection->asked_steps;
    size_t first = VEC_PARTITION(step, table->steps, step->number < asked->first);
    size_t end = VEC_PARTITION(step, table->steps, step->number <= asked->last);
    if (table->source == STEPS_INFERRED && first < end)
        merging->inferred_time =
            interval_hull(merging->inferred_time, overlays_time_of(part, first, end - 1));
    timeline_find_steps(merging->step_times, part->job, asked);
}

static void choose_spans(struct merging *merging, struct job *job)
{
    struct timeline_selection *selection = merging->selection;
    merging->step_times = xcalloc(job->ranks.count, sizeof *merging->step_times);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        merging->step_times[rank_index] = NO_INTERVAL;
    if (selection->asked_steps.given)
        detail_visit(merging->analysis, NULL, find_steps, merging);
    bool are_inferred = merging->inferred_time.start <= merging->inferred_time.end;
    selection->window = are_inferred ? merging->inferred_time : ALL_TIME;
    merging->spans = timeline_spans(
        job, selection, selection->asked_steps.given && !are_inferred ? merging->step_times : NULL);
    free(merging->step_times);
}

static void add_overlays(const struct analysis *part, void *context)
{
    struct merging *merging = context;
    overlays_add(&merging->overlays, part, merging->spans);
}

/* Fills in the analysis, the spans and the overlays. */
static bool prepare(struct merging *merging, struct analysis *analysis, struct windows *windows,
                    bool wants_worst, struct error *error)
{
    /* What is shown is then known beforehand, and one pass will do. */
    if (!wants_worst && !windows->steps.given) {
        choose_spans(merging, windows->job);
        run_analysis_of_steps(analysis, windows, add_overlays, merging);
        return true;
    }
    if (wants_worst)
        run_analysis_make(analysis, windows, DEFAULT_HANG_AFTER);
    else
        run_analysis_of_steps(analysis, windows, NULL, NULL);
    if (wants_worst && !choose_worst(merging, windows, error))
        return false;
    choose_spans(merging, windows->job);
    detail_visit(analysis, NULL, add_overlays, merging);
    return true;
}

static bool write_selection(const struct request *request, struct merging *merging,
                            struct error *error)
{
    const char *path = request->input.output;
    const struct analysis *analysis = merging->analysis;
    struct job *job = analysis->alignment->job;
    struct output output;
    if (!output_open(&output, path, error))
        return false;
    overlays_finish(&merging->overlays);
    struct timeline timeline = {format_of(path), merging->selection, merging->spans,
                                merging->overlays.ranks, .arrows = merging->overlays.arrows};
    /* If the file is sure to be too large, warn before writing it. */
    int64_t estimate = fit_estimate(&timeline, job);
    bool has_warned = estimate / 2 > request->size_limit;
    if (has_warned) {
        char *advice = fit_advice(&timeline, analysis, estimate, request->size_limit);
        say("warning: %s", advice);
        free(advice);
    }
    bool written = timeline_write(&timeline, &output, analysis->alignment, error) &&
                   output_commit(&output, error);
    output_discard(&output);
    if (written && !has_warned && timeline.size > request->size_limit)
        warnings_take(&job->warnings,
                      fit_advice(&timeline, analysis, timeline.size, request->size_limit));
    return written;
}

static bool write_timeline(struct windows *windows, void *context, struct error *error)
{
    struct request *request = context;
    if (!check_ranks(windows->job, &request->selection.ranks, error))
        return false;
    struct analysis analysis;
    struct merging merging = {&request->selection, &analysis, .inferred_time = NO_INTERVAL};
    overlays_start(&merging.overlays, windows->job->ranks.count);
    bool written = prepare(&merging, &analysis, windows, request->wants_worst, error) &&
                   write_selection(request, &merging, error);
    overlays_free(&merging.overlays);
    free(merging.spans);
    analysis_free(&analysis);
    return written;
}

static bool take_detail(struct request *request, const char *level)
{
    static const char *const levels[] = {"collectives", "gpu", "all", "everything"};
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (strcasecmp(level, levels[i]) == 0) {
            request->selection.detail = i < SHOW_ALL ? i : SHOW_ALL;
            return true;
        }
    }
    return !usage_error("merge", "--detail takes collectives, gpu or all, not '%s'", level);
}

static bool take_option(struct request *request, int option)
{
    const int64_t megabyte = 1000000;
    if (option == OPTION_WORST)
        request->wants_worst = true;
    else if (option == OPTION_DETAIL)
        return take_detail(request, optarg);
    else if (option == OPTION_RANKS)
        return parse_ranks("merge", optarg, &request->selection.ranks);
    else if (option == OPTION_SIZE_LIMIT)
        return (request->size_limit =
                    max64(min64(text_to_int(text_of(optarg)), INT32_MAX), 0) * megabyte) ||
               !usage_error("merge", "--size-limit takes whole megabytes, not '%s'", optarg);
    else
        return take_input_option("merge", option, &request->input);
    return true;
}

static int merge(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        OUTPUT_ROW,
        STEPS_ROW,
        {"s", required_argument, NULL, OPTION_STEPS}, /* an old abbreviation of --steps */
        {"ranks", required_argument, NULL, OPTION_RANKS},
        {"worst", no_argument, NULL, OPTION_WORST},
        {"detail", required_argument, NULL, OPTION_DETAIL},
        {"size-limit", required_argument, NULL, OPTION_SIZE_LIMIT},
        JOB_ROWS,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct input_choice *input = &request->input;
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return print_help(help_of_merge);
        if (!take_option(request, option))
            return STATUS_USAGE;
    }
    input->job.inputs.names = operands(argc, argv);
    input->job.wants_timeline = true;
    input->job.needs.is_literal = true;
    input->job.needs.skips_causes = !request->wants_worst;
    input->job.needs.finds_overlaps =
        input->output && format_of(input->output) != TIMELINE_PERFETTO;
    if (!input->output || input->job.inputs.names.count == 0)
        return usage_error("merge", "merge needs -o FILE and a file or folder to read");
    if (!is_timeline_name(input->output))
        return usage_error("merge", "%s: the name must end in .pftrace, .json or .json.gz",
                           input->output);
    request->selection.asked_steps = input->steps;
    VEC_SORT(request->selection.ranks, compare_int);
    return with_aligned_job("merge", input, write_timeline, request);
}

int command_merge(int argc, char **argv)
{
    struct request request = {.selection = {.detail = SHOW_ALL}, .size_limit = DEFAULT_SIZE_LIMIT};
    int status = merge(argc, argv, &request);
    VEC_FREE(request.selection.ranks);
    return status;
}
