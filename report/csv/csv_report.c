#include "report/csv/csv_report.h"

#include "analysis/detail.h"
#include "report/common/format.h"
#include "report/csv/csv_cells.h"

static void put_breakdown_headers(FILE *out, const char *prefix)
{
    fprintf(out, ",%sstep_ns", prefix);
    for (int part = 0; part < PART_COUNT; part++)
        fprintf(out, ",%s%s_ns", prefix, part_name(part));
    fprintf(out, ",%scommunication_ns,overlap\n", prefix);
}

static void put_breakdown(FILE *out, const struct breakdown *breakdown)
{
    int64_t length = breakdown_length(breakdown);
    put_int(out, length ? length : UNKNOWN);
    for (int part = 0; part < PART_COUNT; part++)
        put_int(out, length ? breakdown->parts[part] : UNKNOWN);
    put_int(out, length ? breakdown->communication : UNKNOWN);
    put_real(out, breakdown_overlap(breakdown));
    fputc('\n', out);
}

void csv_report_write_ranks(FILE *out, const struct analysis *analysis,
                            const struct view_options *options)
{
    (void)options;
    const struct straggler **named = analysis_stragglers_by_rank(analysis);
    fputs("rank,host,straggler,cause,cost_ns_per_step,wait_ns,exposed_wait_ns,transfer_ns,"
          "caused_wait_ns,last_arrivals,clock_offset_ns,clock_uncertainty_ns",
          out);
    put_breakdown_headers(out, "mean_");
    VEC_EACH (rank, analysis->ranks) {
        const struct straggler *straggler = named[rank - analysis->ranks.items];
        const int64_t figures[] = {straggler ? analysis_per_step(analysis, straggler->cost)
                                             : UNKNOWN,
                                   rank->wait,
                                   rank->exposed_wait,
                                   rank->transfer,
                                   rank->caused_wait,
                                   rank->last_arrivals,
                                   rank->clock_offset,
                                   rank->clock_uncertainty};
        fprintf(out, "%d", rank->summary->rank);
        put_text(out, rank->summary->host);
        put_int(out, straggler != NULL);
        put_text(out, straggler ? cause_name(straggler->diagnosis.cause) : NULL);
        for (size_t i = 0; i < COUNT_OF(figures); i++)
            put_int(out, figures[i]);
        put_breakdown(out, &rank->usual_step);
    }
    free(named);
}

struct step_writer {
    FILE *out;
    const struct analysis *analysis;
    const struct straggler **named;
    size_t entry, steps_of_entry; /* how far it has come in the table of a long run */
};

static bool is_late_in(const struct straggler *straggler, size_t entry)
{
    size_t at = straggler ? VEC_PARTITION(late, straggler->candidate.steps, *late < entry) : 0;
    return straggler && at < straggler->candidate.steps.count &&
           straggler->candidate.steps.items[at] == entry;
}

static void write_step(const struct step_writer *writer, const struct analysis *part, size_t index,
                       size_t entry)
{
    const struct analysis *analysis = writer->analysis;
    const struct job_step *step = &part->table.steps.items[index];
    FILE *out = writer->out;
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        const struct step_span *span = step_table_span(&part->table, rank_index, index);
        const struct straggler *straggler = writer->named[rank_index];
        size_t cell = rank_index * part->table.steps.count + index;
        if (!step_span_is_present(span))
            continue;
        bool is_tied = analysis->ranks.items[rank_index].clock_source != CLOCK_NONE;
        fprintf(out, "%d", analysis->job->ranks.items[rank_index].rank);
        put_int(out, step->number);
        put_int(out, step->judged);
        put_int(out, is_late_in(straggler, entry) &&
                         (part == analysis || !analysis->table.steps.items[entry].more ||
                          (step->judged && part->lateness[cell] >= straggler->candidate.level)));
        put_int(out, is_tied ? span->device.start - analysis->start : UNKNOWN);
        put_breakdown(out, &part->cells[cell]);
    }
}

static void write_steps(const struct analysis *part, void *context)
{
    struct step_writer *writer = context;
    const struct step_table *table = &writer->analysis->table;
    for (size_t index = 0; index < part->table.steps.count; index++) {
        if (!part->table.steps.items[index].chosen)
            continue;
        if (writer->steps_of_entry > table->steps.items[writer->entry].more &&
            writer->entry + 1 < table->steps.count) {
            writer->entry++;
            writer->steps_of_entry = 0;
        }
        writer->steps_of_entry++;
        write_step(writer, part, index, part == writer->analysis ? index : writer->entry);
    }
}

void csv_report_write_steps(FILE *out, const struct analysis *analysis,
                            const struct view_options *options)
{
    (void)options;
    struct step_writer writer = {out, analysis, .named = analysis_stragglers_by_rank(analysis)};
    fputs("rank,step,judged,late,start_ns", out);
    put_breakdown_headers(out, "");
    /* A run with no steps has one line for each rank, however many windows it has. */
    if (analysis->table.source == STEPS_NONE)
        write_steps(analysis, &writer);
    else
        detail_visit(analysis, NULL, write_steps, &writer);
    free(writer.named);
}

static void put_spread(FILE *out, struct spread spread)
{
    put_int(out, spread.median);
    put_int(out, spread.p95);
    put_int(out, spread.max);
}

void csv_report_write_collectives(FILE *out, const struct analysis *analysis,
                                  const struct view_options *options)
{
    (void)options;
    fputs("group,ranks,group_size,op,bytes,count,skew_median_ns,skew_p95_ns,skew_max_ns,"
          "transfer_median_ns,transfer_p95_ns,transfer_max_ns,algbw_gb_s,busbw_gb_s,slow_group\n",
          out);
    VEC_EACH (row, analysis->traffic.rows) {
        char *ranks = format_members(analysis->job, row->comm);
        put_quoted(out, row->comm->name);
        put_text(out, ranks);
        free(ranks);
        put_int(out, (int64_t)row->comm->members.count);
        put_text(out, op_name(row->op));
        put_int(out, row->bytes);
        put_int(out, (int64_t)row->count);
        put_spread(out, row->skew);
        put_spread(out, row->transfer);
        put_real(out, row->algorithm_bandwidth);
        put_real(out, row->bus_bandwidth);
        put_int(out, links_have_slow_group(&analysis->findings.links, row->comm));
        fputc('\n', out);
    }
}
