#include "trace/nsight/export.h"

#include "base/numbers.h"
#include "trace/series.h"

#define MAX_HELD_SIZE (4 << 20)

struct nsight_export *export_new(void)
{
    struct nsight_export *export = xcalloc(1, sizeof *export);
    export->rank = -1;
    export->max_held = (size_t)min64(MAX_HELD_SIZE, (int64_t)series_window_size());
    export->spill = SPILL_UNUSED;
    return export;
}

static uint64_t process_id_of(int64_t global_id)
{
    return global_id == UNKNOWN ? 0 : (uint64_t)global_id >> ID_BITS;
}

struct process *export_process(struct nsight_export *export, int64_t global_id)
{
    uint64_t id = process_id_of(global_id);
    size_t index = names_intern(&export->process_ids, (struct text){(const char *)&id, sizeof id});
    if (index == export->processes.count)
        VEC_PUSH(export->processes,
                 (struct process){thread_of((int64_t)id), .rank = -1, .last_step = -1});
    return &export->processes.items[index];
}

struct process *export_find_process(const struct nsight_export *export, int64_t global_id)
{
    uint64_t id = process_id_of(global_id);
    size_t index = names_find(&export->process_ids, (struct text){(const char *)&id, sizeof id});
    return index == NO_SUCH_NAME ? NULL : &export->processes.items[index];
}

/* What cannot be written stays in memory. */
static void store_rows(struct nsight_export *export)
{
    VEC_EACH (process, export->processes) {
        if (process->rows.count == 0)
            continue;
        int64_t offset = spill_put(&export->spill, text_in(&process->rows));
        if (offset < 0) {
            export->max_held = SIZE_MAX;
            return;
        }
        VEC_PUSH(process->blocks, (struct row_block){offset, process->rows.count});
        VEC_FREE(process->rows);
    }
    export->size_held = 0;
}

void export_add_row(struct nsight_export *export, struct process *process, struct row row,
                    struct text name, struct text payload)
{
    row.name_length = (uint32_t)name.length;
    row.payload_length = (uint32_t)payload.length;
    bytes_add(&process->rows, (struct text){(const char *)&row, sizeof row});
    bytes_add(&process->rows, name);
    bytes_add(&process->rows, payload);
    process->last_time = max64(process->last_time, max64(row.start, row.end));
    export->size_held += sizeof row + name.length + payload.length;
    if (export->size_held > export->max_held)
        store_rows(export);
}

static void read_block(const struct nsight_export *export, struct text block,
                       const struct row_sink *sink)
{
    while (block.length) {
        struct row row;
        memcpy(&row, block.bytes, sizeof row);
        struct text name = {block.bytes + sizeof row, row.name_length},
                    payload = {name.bytes + name.length, row.payload_length};
        block = text_after(block, sizeof row + name.length + payload.length);
        sink->take(sink->context, &row, name.length ? name : names_get(&export->names, row.name),
                   payload);
    }
}

void export_read_rows(const struct nsight_export *export, const struct process *process,
                      const struct row_sink *sink)
{
    byte_vec buffer = {0};
    VEC_EACH (block, process->blocks) {
        VEC_RESERVE(buffer, block->length);
        spill_read(&export->spill, block->offset, block->length, buffer.items);
        read_block(export, (struct text){buffer.items, block->length}, sink);
    }
    VEC_FREE(buffer);
    read_block(export, text_in(&process->rows), sink);
}

void export_free(struct nsight_export *export)
{
    if (!export)
        return;
    VEC_EACH (process, export->processes) {
        free(process->name);
        free(process->loss);
        VEC_FREE(process->devices);
        VEC_FREE(process->communicators);
        VEC_FREE(process->blocks);
        VEC_FREE(process->rows);
    }
    VEC_FREE(export->processes);
    names_free(&export->process_ids);
    names_free(&export->names);
    spill_close(&export->spill);
    free(export->host);
    free(export);
}
