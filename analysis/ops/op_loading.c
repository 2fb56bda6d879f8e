#include "analysis/ops/op_loading.h"

#include "analysis/ops/op_ranks.h"
#include "trace/load/file_kind.h"
#include "trace/load/layouts.h"
#include "trace/load/read_ops.h"
#include "trace/load/readers.h"
#include "trace/load/summarize.h"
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

struct table_order {
    struct trace_source source;
    int rank, world_size; /* the rank is -1 if the file itself has to tell */
    uint64_t process;     /* these three as in struct origin */
    int64_t first_id, last_id;
};
LAYOUT(table_order, LOCAL(source), NUMBER(rank), NUMBER(world_size), NUMBER(process),
       NUMBER(first_id), NUMBER(last_id));

static void table_order_pack(struct pack *pack, struct table_order *order)
{
    trace_source_pack(pack, &order->source);
    PACK(pack, table_order, order);
}

static void tabulate_file(const void *context, struct pack *packed, struct result_queue *results)
{
    const struct op_request *request = context;
    struct op_events events = {.grouping = request->grouping};
    struct table_order order = {0};
    struct trace_source *source = &order.source;
    op_table_vec tables = {0};
    string_vec warnings = {0};
    struct error error;
    byte_vec message = {0};
    table_order_pack(packed, &order);
    bool is_read = op_events_read(&events, source, &warnings, &error);
    if (order.rank >= 0) {
        events.rank = order.rank;
        events.world_size = order.world_size;
        events.origin = (struct origin){order.process, .first_id = order.first_id, order.last_id};
    }
    if (is_read)
        rebuild(&tables, &events, source->path, request, &warnings);
    else if (file_seems_a_trace(source->path))
        WARN(&warnings, "%s.", error.text);
    else
        read_text(&tables, source->path, request, &warnings, &error);
    op_tables_pack(&(struct pack){.out = &message}, &tables);
    pack_warnings(&(struct pack){.out = &message}, &warnings);
    result_queue_send(results, &message);
    op_events_free(&events);
    op_tables_free(&tables);
    string_vec_free(&warnings);
    trace_source_free(source);
}

struct collection {
    op_table_vec *tables;
    string_vec *warnings;
    struct scheduler *scheduler;
    const struct op_request *request;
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

static void add_order(struct task_batch *batch, struct table_order order)
{
    struct pack packed = task_batch_add(batch, order.source.locality, order.source.size);
    table_order_pack(&packed, &order);
}

/* Where only all files together tell which ranks they hold, the first pass finds those. */
static bool order_by_rank(struct task_batch *batch, const struct collection *collection,
                          struct run *run, struct error *error)
{
    struct job job = {collection->scheduler, .threads = scheduler_threads(collection->scheduler)};
    bool read = summarize_run(&job, run, (struct summary_needs){true, .is_literal = true}, error) &&
                (job.ranks.count == 0 ||
                 reader_at(run->reader)->combine(&job.ranks, &job.provides, &job.warnings, error));
    VEC_EACH (summary, job.ranks)
        add_order(batch, (struct table_order){*summary->sources.items, summary->rank,
                                              summary->world_size, summary->origin.process,
                                              summary->origin.first_id, summary->origin.last_id});
    VEC_EACH (warning, job.warnings)
        WARN(collection->warnings, "%s", *warning);
    job_free(&job);
    return read;
}

static bool read_tables(void *context, struct run *run, run_part_vec *parts, struct error *error)
{
    static const struct task_kind task = {"tables", .run = tabulate_file};
    struct collection *collection = context;
    struct task_batch batch = {&task, collection->request, "Reading", .receive = take_tables,
                               collection};
    const struct reader *reader = reader_at(run->reader);
    bool read = true;
    if (reader->combine && reader->read_ops)
        read = order_by_rank(&batch, collection, run, error);
    else
        VEC_EACH (source, run->sources)
            add_order(&batch, (struct table_order){*source, .rank = -1});
    read = read && scheduler_run(collection->scheduler, &batch, error);
    task_batch_free(&batch);
    VEC_EACH (table, *collection->tables)
        VEC_PUSH(*parts, (struct run_part){{table->path, table->rank, table->world_size,
                                            table->is_from_text ? NO_INTERVAL : table->window,
                                            table->origin},
                                           .amount = table->rows.count});
    return read;
}

static void forget_tables(void *context)
{
    op_tables_free(((struct collection *)context)->tables);
}

bool op_tables_load(op_table_vec *tables, struct scheduler *scheduler,
                    const struct job_request *inputs, const struct op_request *request,
                    string_vec *warnings, struct error *error)
{
    struct run_choice choice = {&inputs->inputs, inputs->run, .read = read_tables, forget_tables,
                                &(struct collection){tables, warnings, scheduler, request}};
    bool loaded = run_choice_read(&choice, scheduler, warnings, error) &&
                  (tables->count || FAIL(error, "none of the input files gives a table"));
    op_ranks_assign(tables, warnings);
    free(choice.name);
    return loaded;
}
