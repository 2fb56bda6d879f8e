#include "merger/timeline/rank_plan.h"

LAYOUT(knot, NUMBER(time), NUMBER(offset));
LAYOUT(id_range, NUMBER(first), NUMBER(count), NUMBER(spare), NUMBER(stride));
LAYOUT(rank_plan, NUMBER(rank), NUMBER(world_size), STRING(host), STRUCTS(sources, trace_source),
       STRUCTS(clock, knot), NUMBER(origin), STRUCT(wanted, interval), STRUCT(tracks, id_range),
       STRUCT(flows, id_range), NUMBER(detail), NUMBER(overlay), NUMBER(gzip));
LAYOUT(gzip_sum, NUMBER(length), NUMBER(crc));

void rank_plan_pack(struct pack *pack, struct rank_plan *plan)
{
    PACK(pack, rank_plan, plan);
}

void rank_plan_free(struct rank_plan *plan)
{
    VEC_EACH (source, plan->sources)
        trace_source_free(source);
    VEC_FREE(plan->sources);
    VEC_FREE(plan->clock);
    free(plan->host);
}

bool rank_piece_pack(struct pack *pack, struct gzip_sum *sum, string_vec *warnings, bool ok,
                     struct error *error)
{
    PACK(pack, gzip_sum, sum);
    pack_warnings(pack, warnings);
    return pack_outcome(pack, ok, error);
}

void rank_output_send(struct rank_output *output, struct error *failure)
{
    size_t skipped = output->bytes.count ? output->skipped : 0;
    struct text text =
        skipped ? text_after(text_in(&output->bytes), skipped) : text_in(&output->bytes);
    struct gzip_sum sum = {.length = text.length};
    byte_vec message = {0};
    output->deflated.count = 0;
    if (output->gzip)
        sum = gzip_add_piece(&output->deflated, text);
    rank_piece_pack(&(struct pack){.out = &message}, &sum, &output->warnings, !failure, failure);
    bytes_add(&message, output->gzip ? text_in(&output->deflated) : text);
    output->is_cancelled = !result_queue_send(output->results, &message);
    output->bytes.count = output->skipped = 0;
    string_vec_free(&output->warnings);
}

void rank_output_free(struct rank_output *output)
{
    VEC_FREE(output->bytes);
    VEC_FREE(output->deflated);
}

struct sorter *rank_sorter_new(struct result_queue *results)
{
    return sorter_new(result_queue_spill(results), series_window_size() / 4);
}
