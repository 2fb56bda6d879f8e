/* ddptrace ops: writes the operator tables of the ranks, or the difference of two runs. */
#include "analysis/ops/op_loading.h"
#include "analysis/ops/op_order.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/input_options.h"
#include "cli/view_choice.h"

// clang-format off
static const char help[] =
    "Usage: ddptrace ops [OPTION...] INPUT...\n"
    "       ddptrace ops [OPTION...] --diff BEFORE AFTER\n"
    "Show PyTorch's operator table for every rank, and where the ranks differ.\n"
    "INPUT is profiler traces, rank files, Nsight Systems exports, NCCL Inspector logs, or\n"
    "logs and notebooks with such tables in them.\n"
    CONTAINERS_HELP
    "\n"
    "  --format FORMAT      %s\n"
    "  --table TABLE        for %s: %s\n"
    OUTPUT_HELP
    "  --diff               show what changed between two runs or two tables\n"
    "  --group-by WHAT      shape|stack, or stack:DEPTH (default: 5); may be given twice\n"
    "  --sort COLUMN        self_cpu|cpu_total|cpu_avg|self_device|device_total|device_avg|\n"
    "                       cpu_mem|self_cpu_mem|device_mem|self_device_mem|calls|name|none\n"
    "  --limit N            at most N rows of each table\n"
    STEPS_HELP
    "  --ranks LIST         only these ranks, such as 0,4-7\n"
    RUN_HELP
    THREADS_HELP
    "\n"
    "Example: ddptrace ops traces --group-by shape --sort self_device --limit 20\n";
// clang-format on

void help_of_ops(FILE *out)
{
    fprintf(out, help, view_names_formats(ops_views, LIST_IN_HELP).text,
            view_names_formats_with_tables(ops_views).text,
            view_names_tables(ops_views, LIST_IN_HELP).text);
}

#define DEFAULT_STACK_DEPTH 5

enum {
    OPTION_FORMAT = OPTION_OWN,
    OPTION_TABLE,
    OPTION_DIFF,
    OPTION_GROUP_BY,
    OPTION_SORT,
    OPTION_LIMIT,
    OPTION_RANKS
};

struct request {
    struct input_choice input;
    struct op_request tables;
    struct op_order order;
    int_vec ranks;
    int64_t limit;
    const char *format, *table;
    bool is_diff;
    const struct view *view;
};

static bool is_among(const int_vec *ranks, int rank)
{
    VEC_EACH (wanted, *ranks)
        if (*wanted == rank)
            return true;
    return ranks->count == 0;
}

static bool load(const struct request *request, string_vec names, op_table_vec *tables,
                 string_vec *warnings, struct error *error)
{
    struct scheduler scheduler = {.threads = request->input.threads};
    struct job_request inputs = {{names, "ops", true, request->input.output},
                                 .run = request->input.job.run};
    bool loaded = op_tables_load(tables, &scheduler, &inputs, &request->tables, warnings, error);
    size_t kept = 0;
    scheduler_end(&scheduler, STATUS_DONE);
    VEC_EACH (table, *tables) {
        loaded = loaded && inputs_check_not_output(request->input.output, table->path, error);
        op_order_apply(request->order, table);
        if (is_among(&request->ranks, table->rank))
            tables->items[kept++] = *table;
        else
            op_table_free(table);
    }
    tables->count = kept;
    return loaded && (kept || FAIL(error, "--ranks selects nothing in %s", names.items[0]));
}

/* One input will do if it holds just the two tables. */
static bool load_both(const struct request *request, op_table_vec *sides, string_vec *warnings,
                      struct error *error)
{
    string_vec names = request->input.job.inputs.names;
    for (size_t i = 0; i < names.count; i++) {
        if (!load(request, (string_vec){names.items + i, .count = 1}, &sides[i], warnings, error))
            return false;
        if (names.count > 1 && sides[i].items->is_from_mixed_jobs)
            return FAIL(error, "%s: --diff needs one run on each side", names.items[i]);
    }
    if (names.count == 1 && sides[0].count != 2)
        return FAIL(error, "%s: --diff needs a second input, as this has %zu table%s and not two",
                    names.items[0], sides[0].count, plural(sides[0].count));
    if (names.count == 1)
        VEC_PUSH(sides[1], sides[0].items[--sides[0].count]);
    return true;
}

static int show(const struct request *request)
{
    op_table_vec sides[2] = {0};
    string_vec warnings = {0};
    struct error error;
    struct output output;
    tune_allocator();
    bool done = (request->is_diff
                     ? load_both(request, sides, &warnings, &error)
                     : load(request, request->input.job.inputs.names, sides, &warnings, &error)) &&
                output_open(&output, request->input.output, &error);
    if (done) {
        struct ops_result result = {request->is_diff ? NULL : sides,
                                    request->is_diff
                                        ? op_contrast_runs(&sides[0], &sides[1], &warnings)
                                        : op_contrast_ranks(sides, &warnings),
                                    request->limit, &warnings};
        request->view->write_ops(output.stream, &result);
        VEC_FREE(result.contrasts);
        done = output_commit(&output, &error);
    }
    VEC_EACH (warning, warnings)
        say("warning: %s", *warning);
    if (!done)
        say("%s", error.text);
    op_tables_free(&sides[0]);
    op_tables_free(&sides[1]);
    string_vec_free(&warnings);
    return done ? STATUS_DONE : STATUS_FAILED;
}

static bool take_grouping(struct op_grouping *grouping, struct text what)
{
    int64_t depth = text_starts(what, "stack:") ? text_to_int(text_after(what, strlen("stack:")))
                    : text_is(what, "stack")    ? DEFAULT_STACK_DEPTH
                                                : 0;
    if (depth > 0)
        grouping->stack_depth = (int)min64(depth, INT16_MAX);
    else if (text_is(what, "shape"))
        grouping->by_shape = true;
    else
        return !usage_error("ops", "--group-by takes shape, stack or stack:DEPTH, not '%s'",
                            what.bytes);
    return true;
}

static bool take_option(struct request *request, int option)
{
    switch (option) {
    case OPTION_FORMAT:
        return (request->format = optarg);
    case OPTION_TABLE:
        return (request->table = optarg);
    case OPTION_DIFF:
        return request->is_diff = true;
    case OPTION_GROUP_BY:
        return take_grouping(&request->tables.grouping, text_of(optarg));
    case OPTION_SORT:
        return op_order_parse(optarg, &request->order) ||
               !usage_error("ops", "--sort knows no column '%s'", optarg);
    case OPTION_LIMIT:
        return (request->limit = text_to_int(text_of(optarg))) > 0 ||
               !usage_error("ops", "--limit takes a number from 1 up, not '%s'", optarg);
    case OPTION_RANKS:
        return parse_ranks("ops", optarg, &request->ranks);
    default:
        return take_input_option("ops", option, &request->input);
    }
}

/* Unlike report, ops has one message for every wrong --table. */
static const struct view *choose_ops_view(const char *format, const char *table)
{
    if (!choose_view("ops", ops_views, format, NULL))
        return NULL;
    const struct view *view = views_find(ops_views, format, table);
    if (!view)
        usage_error("ops", "--table takes %s, and goes with --format %s",
                    view_names_tables(ops_views, LIST_IN_MESSAGE).text,
                    view_names_formats_with_tables(ops_views).text);
    return view;
}

static int ops(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, OPTION_FORMAT},
        {"table", required_argument, NULL, OPTION_TABLE},
        {"diff", no_argument, NULL, OPTION_DIFF},
        {"group-by", required_argument, NULL, OPTION_GROUP_BY},
        {"sort", required_argument, NULL, OPTION_SORT},
        {"limit", required_argument, NULL, OPTION_LIMIT},
        {"ranks", required_argument, NULL, OPTION_RANKS},
        OUTPUT_ROW,
        STEPS_ROW,
        RUN_ROW,
        THREADS_ROW,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = next_option(argc, argv, ":o:h", options)) != -1;) {
        if (option == 'h')
            return print_help(help_of_ops);
        if (!take_option(request, option))
            return STATUS_USAGE;
    }
    request->input.job.inputs.names = operands(argc, argv);
    request->tables.steps = request->input.steps;
    size_t count = request->input.job.inputs.names.count;
    if (count == 0 || (request->is_diff && count > 2))
        return usage_error("ops", request->is_diff ? "--diff needs two inputs: before and after"
                                                   : "ops needs a file or folder to read");
    const char *format = choose_format(ops_views, request->format, request->input.output);
    request->view = choose_ops_view(format, request->table);
    return request->view ? show(request) : STATUS_USAGE;
}

int command_ops(int argc, char **argv)
{
    struct request request = {0};
    int status = ops(argc, argv, &request);
    VEC_FREE(request.ranks);
    return status;
}
