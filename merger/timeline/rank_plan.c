#include "merger/timeline/rank_plan.h"

void rank_plan_pack(struct pack *pack, struct rank_plan *plan)
{
    PACK(pack, *plan);
    pack_string(pack, &plan->host);
    PACK_VEC(pack, plan->clock);
    PACK_VEC(pack, plan->overlay.calls);
    PACK_VEC(pack, plan->overlay.samples);
    PACK_VEC(pack, plan->sources);
    VEC_EACH (source, plan->sources)
        trace_source_pack(pack, source);
}

void rank_plan_free(struct rank_plan *plan)
{
    VEC_EACH (source, plan->sources)
        trace_source_free(source);
    VEC_FREE(plan->sources);
    VEC_FREE(plan->clock);
    overlay_free(&plan->overlay);
    free(plan->host);
}

bool rank_piece_pack(struct pack *pack, struct gzip_sum *sum, string_vec *warnings, bool is_well,
                     struct error *error)
{
    PACK(pack, *sum);
    pack_warnings(pack, warnings);
    return pack_outcome(pack, is_well, error);
}

void rank_output_send(struct rank_output *output, size_t skipped, struct error *failure)
{
    struct text text =
        skipped ? text_after(text_in(&output->bytes), skipped) : text_in(&output->bytes);
    struct gzip_sum sum = {.length = text.length};
    byte_vec message = {0};
    output->deflated.count = 0;
    if (output->gzip)
        sum = gzip_add_piece(&output->deflated, text);
    rank_piece_pack(&(struct pack){.out = &message}, &sum, &output->warnings, !failure, failure);
    bytes_add(&message, output->gzip ? text_in(&output->deflated) : text);
    output->is_unwanted = !result_queue_send(output->results, &message);
    output->bytes.count = 0;
    string_vec_free(&output->warnings);
}

void rank_output_free(struct rank_output *output)
{
    VEC_FREE(output->bytes);
    VEC_FREE(output->deflated);
}
