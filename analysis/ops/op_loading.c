#include "analysis/ops/op_loading.h"

#include "analysis/ops/op_ranks.h"
#include "trace/load/file_kind.h"
#include "trace/load/layouts.h"
#include "trace/load/read_ops.h"
#include "trace/text/table_text.h"

static void rebuild(op_table_vec *tables, struct op_events *events, const char *path,
                    const struct op_request *request, string_vec *warnings)
{
    struct op_table table = op_rows_make(events, &request->steps);
    bool has_shapes = false, has_stacks = false;
    table.path = xstrdup(path);
    VEC_EACH (row, table.rows) {
        has_shapes |= row->shapes && strcmp(row->shapes, "[]") != 0;
        has_stacks |= row->stack && row->stack[0];
    }
    if (table.rows.count == 0) {
        WARN(warnings, "%s: %s.", path,
             !request->steps.given ? "it holds no operator, kernel or collective"
             : events->steps.count ? "--steps selects nothing in it"
                                   : "--steps: it has no step marks");
        op_table_free(&table);
        return;
    }
    if (request->grouping.by_shape && !has_shapes)
        WARN(warnings, "%s: it has no shapes; profile with record_shapes=True.", path);
    if (request->grouping.stack_depth && !has_stacks)
        WARN(warnings, "%s: it has no source locations; profile with with_stack=True.", path);
    VEC_PUSH(*tables, table);
}

static void read_text(op_table_vec *tables, const char *path, const struct op_request *request,
                      string_vec *warnings, const struct error *as_trace)
{
    struct error error;
    if (!table_text_read(path, tables, warnings, &error))
        WARN(warnings, "%s.", error.text);
    else if (tables->count == 0)
        WARN(warnings, "%s, and it holds no operator table.", as_trace->text);
    else if (request->steps.given || request->grouping.by_shape || request->grouping.stack_depth)
        WARN(warnings, "%s: --steps and --group-by need a trace; its tables are shown as they are.",
             path);
}

static void tabulate_file(const void *context, struct pack *order, struct result_queue *results)
{
    const struct op_request *request = context;
    struct op_events events = {.grouping = request->grouping};
    struct trace_source source = {0};
    op_table_vec tables = {0};
    string_vec warnings = {0};
    struct error error;
    byte_vec message = {0};
    trace_source_pack(order, &source);
    if (op_events_read(&events, &source, &warnings, &error))
        rebuild(&tables, &events, source.path, request, &warnings);
    else if (file_seems_a_trace(source.path))
        WARN(&warnings, "%s.", error.text);
    else
        read_text(&tables, source.path, request, &warnings, &error);
    op_tables_pack(&(struct pack){.out = &message}, &tables);
    pack_warnings(&(struct pack){.out = &message}, &warnings);
    result_queue_send(results, &message);
    op_events_free(&events);
    op_tables_free(&tables);
    string_vec_free(&warnings);
    trace_source_free(&source);
}

struct collection {
    op_table_vec *tables;
    string_vec *warnings;
};

static bool take_tables(void *receiver, size_t index, struct pack *message, struct error *error)
{
    const struct collection *collection = receiver;
    op_table_vec more = {0};
    (void)index, (void)error;
    op_tables_pack(message, &more);
    pack_warnings(message, collection->warnings);
    VEC_EACH (table, more)
        VEC_PUSH(*collection->tables, *table);
    free(more.items);
    return true;
}

bool op_tables_load(op_table_vec *tables, struct scheduler *scheduler,
                    const struct job_request *inputs, const struct op_request *request,
                    string_vec *warnings, struct error *error)
{
    static const struct task_kind task = {"tables", .run = tabulate_file};
    struct task_batch batch = {&task, request, "Reading", .receive = take_tables,
                               &(struct collection){tables, warnings}};
    run_vec runs = {0};
    const struct run *run = job_find_run(scheduler, inputs, &runs, warnings, error);
    for (size_t i = 0; run && i < run->sources.count; i++) {
        struct trace_source *source = &run->sources.items[i];
        struct pack order = task_batch_add(&batch, source->locality, source->size);
        trace_source_pack(&order, source);
    }
    bool loaded = run && scheduler_run(scheduler, &batch, error) &&
                  (tables->count || FAIL(error, "none of the input files gives a table"));
    op_ranks_assign(tables, warnings);
    runs_free(&runs);
    return loaded;
}
