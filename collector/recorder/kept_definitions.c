#include "collector/recorder/kept_definitions.h"

#include "base/numbers.h"
#include "trace/format/rank_format_gpu.h"
#include "trace/format/rank_format_life.h"
#include "trace/format/rank_format_stacks.h"

/* A job may make groups for ever. The makers of the other kinds bound them. */
#define MOST_GROUP_BYTES (2 << 20)
#define MOST_SETUP_KEYS 65536
#define BYTES_OF_FIELDS 32

static size_t size_of(const struct definition *definition)
{
    return BYTES_OF_FIELDS + definition->text_length;
}

static struct definition *find(struct definition_list *list, int64_t id)
{
    size_t at = VEC_PARTITION(definition, list->all, definition->id < id);
    return at < list->all.count && list->all.items[at].id == id ? &list->all.items[at] : NULL;
}

static void write_out(const struct kept_definitions *kept, struct definition *definition,
                      struct chunk_builder *out)
{
    struct record record = {definition->kind, definition->time, definition->field_count,
                            .text = (const char *)(definition->fields + definition->field_count),
                            definition->text_length};
    memcpy(record.fields, definition->fields, record.field_count * sizeof *record.fields);
    chunk_add(out, &record);
    definition->part = kept->part;
}

/* Takes those out whose fields have been freed. */
static void sweep(struct definition_list *list)
{
    VEC_KEEP(definition, list->all, definition->fields);
}

static void forget(struct definition_list *list, struct definition *definition)
{
    list->size -= size_of(definition);
    free(definition->fields);
    definition->fields = NULL;
}

static int by_falling_use(const void *a, const void *b)
{
    return COMPARE(((const struct definition *)b)->last_use,
                   ((const struct definition *)a)->last_use);
}

static int by_id(const void *a, const void *b)
{
    return COMPARE(((const struct definition *)a)->id, ((const struct definition *)b)->id);
}

/* Those that were used after this time take no more than `size`. */
static int64_t recent_since(struct definition_list *list, size_t size)
{
    if (list->size <= size)
        return INT64_MIN;
    VEC_SORT(list->all, by_falling_use);
    const struct definition *next = list->all.items;
    for (size_t taken = size_of(next); taken <= size; taken += size_of(next))
        next++;
    int64_t since = next->last_use;
    VEC_SORT(list->all, by_id);
    return since;
}

static void forget_idle_groups(struct definition_list *groups)
{
    int64_t since = recent_since(groups, MOST_GROUP_BYTES / 2);
    VEC_EACH (group, groups->all)
        if (group->last_use <= since)
            forget(groups, group);
    sweep(groups);
}

/* The oldest that made a group and came through. Entries and ends share one list, in their order.
 */
static void forget_old_setups(struct definition_list *setups, size_t size)
{
    VEC_EACH (end, setups->all) {
        if (setups->size <= size || end->kind != RECORD_SETUP_END)
            continue;
        struct definition *entry = end;
        while (entry > setups->all.items &&
               !(entry->fields && entry->kind == RECORD_SETUP &&
                 entry->fields[SETUP_CALL] == end->fields[SETUP_END_CALL]))
            entry--;
        bool has_entry = entry->fields && entry->kind == RECORD_SETUP &&
                         entry->fields[SETUP_CALL] == end->fields[SETUP_END_CALL];
        if (has_entry && entry->fields[SETUP_KIND] == SETUP_JOIN)
            continue;
        if (has_entry)
            forget(setups, entry);
        forget(setups, end);
    }
    sweep(setups);
}

static int64_t count_setup(struct kept_definitions *kept, const int64_t *key)
{
    struct text text = {(const char *)key, sizeof *key};
    size_t index = kept->setup_counts.count < MOST_SETUP_KEYS
                       ? names_intern(&kept->setup_keys, text)
                       : names_find(&kept->setup_keys, text);
    if (index == kept->setup_counts.count)
        VEC_PUSH(kept->setup_counts, 0);
    return index == NO_SUCH_NAME ? 0 : ++kept->setup_counts.items[index];
}

static struct definition copy_of(const struct record *record, int64_t id)
{
    size_t fields_size = record->field_count * sizeof *record->fields;
    struct definition copy = {id,
                              record->time,
                              record->time,
                              xmalloc(fields_size + record->text_length),
                              (uint32_t)record->text_length,
                              .kind = (uint8_t)record->kind,
                              (uint8_t)record->field_count};
    memcpy(copy.fields, record->fields, fields_size);
    if (record->text_length)
        memcpy((char *)copy.fields + fields_size, record->text, record->text_length);
    return copy;
}

static struct definition *need(struct kept_definitions *kept, int kind, int64_t id,
                               struct chunk_builder *out);

/* Callers come before their callees, as readers expect. */
static void need_stack(struct kept_definitions *kept, int64_t id, struct chunk_builder *out)
{
    VEC(struct definition *) lacking = {0};
    for (struct definition *frame;
         (frame = find(&kept->lists[RECORD_FRAME], id)) && frame->part != kept->part;
         id = frame->fields[FRAME_CALLER]) {
        frame->part = kept->part;
        VEC_PUSH(lacking, frame);
    }
    while (lacking.count) {
        struct definition *frame = lacking.items[--lacking.count];
        need(kept, RECORD_FUNCTION, frame->fields[FRAME_FUNCTION], out);
        write_out(kept, frame, out);
    }
    VEC_FREE(lacking);
}

static struct definition *need(struct kept_definitions *kept, int kind, int64_t id,
                               struct chunk_builder *out)
{
    struct definition *definition = find(&kept->lists[kind], id);
    if (!definition || definition->part == kept->part)
        return definition;
    if (kind == RECORD_KERNEL_SHAPE)
        need(kept, RECORD_KERNEL_NAME, definition->fields[1], out);
    write_out(kept, definition, out);
    return definition;
}

/* The fields that are read here, or filled in. */
static size_t least_fields(int kind)
{
    return kind == RECORD_GROUP          ? REPEATED_GROUP_FIELDS
           : kind == RECORD_SETUP        ? COUNTED_SETUP_FIELDS
           : kind == RECORD_SETUP_END    ? SETUP_END_FIELDS
           : kind == RECORD_FRAME        ? FRAME_FIELDS
           : kind == RECORD_KERNEL_SHAPE ? 1 + KERNEL_SHAPE_LENGTH
                                         : 0;
}

void kept_definitions_add(struct kept_definitions *kept, const struct record *given,
                          struct chunk_builder *out)
{
    struct record record = *given;
    int kind = record.kind;
    for (; record.field_count < least_fields(kind); record.field_count++)
        record.fields[record.field_count] = 0;
    if (kind == RECORD_SETUP)
        record.fields[SETUP_ORDINAL] = count_setup(kept, &record.fields[SETUP_KEY]);
    if (kind == RECORD_GROUP)
        record.fields[GROUP_LAST_ORDER] = -1;
    if (kind == RECORD_KERNEL_SHAPE)
        need(kept, RECORD_KERNEL_NAME, record.fields[1], out);
    if (kind == RECORD_FRAME) {
        need_stack(kept, record.fields[FRAME_CALLER], out);
        need(kept, RECORD_FUNCTION, record.fields[FRAME_FUNCTION], out);
    }

    struct definition_list *list = &kept->lists[kind == RECORD_SETUP_END ? RECORD_SETUP : kind];
    bool has_id = kind != RECORD_NOTE && kind != RECORD_SETUP && kind != RECORD_SETUP_END;
    struct definition fresh = copy_of(&record, has_id ? record.fields[0] : 0);
    write_out(kept, &fresh, out);
    if (has_id && find(list, fresh.id)) {
        free(fresh.fields);
        return;
    }
    size_t at = VEC_PUSH(list->all, fresh);
    for (; at && list->all.items[at - 1].id > fresh.id; at--)
        list->all.items[at] = list->all.items[at - 1];
    list->all.items[at] = fresh;
    list->size += size_of(&fresh);
    if (kind == RECORD_GROUP && list->size > MOST_GROUP_BYTES)
        forget_idle_groups(list);
    if (kind == RECORD_SETUP_END && list->size > kept->share)
        forget_old_setups(list, kept->share / 2);
}

/* A sequence is given for a collective, by which a reader learns how far the rank has come. */
static void use_group(struct kept_definitions *kept, int64_t id, int64_t time,
                      const int64_t *sequence, struct chunk_builder *out)
{
    struct definition *group = need(kept, RECORD_GROUP, id, out);
    if (group)
        group->last_use = max64(group->last_use, time);
    if (!group || !sequence)
        return;
    int64_t *fields = group->fields;
    fields[GROUP_LAST_ENTRY] = max64(fields[GROUP_LAST_ENTRY], time);
    fields[GROUP_LAST_ORDER] =
        max64(fields[GROUP_LAST_ORDER], call_order(fields[GROUP_BACKEND], *sequence));
}

void kept_definitions_use(struct kept_definitions *kept, const struct record *event,
                          struct chunk_builder *out)
{
    const int64_t *fields = event->fields;
    int kind = event->kind;
    if (kind == RECORD_ENTER)
        use_group(kept, fields[ENTER_GROUP], event->time,
                  fields[ENTER_OP] == OP_SEND_RECV ? NULL : &fields[ENTER_SEQUENCE], out);
    else if (kind == RECORD_NCCL_OP)
        use_group(kept, fields[NCCL_OP_GROUP], event->time, &fields[NCCL_OP_SEQUENCE], out);
    else if (kept->part == 0)
        return; /* the first has them all */
    else if (kind == RECORD_SHAPED_KERNEL)
        need(kept, RECORD_KERNEL_SHAPE, fields[SHAPED_KERNEL_SHAPE], out);
    else if (kind == RECORD_KERNEL || kind == RECORD_NCCL_KERNEL)
        need(kept, RECORD_KERNEL_NAME, fields[KERNEL_NAME], out);
    else if (kind == RECORD_KERNEL_TOTAL)
        need(kept, RECORD_KERNEL_NAME, fields[TOTAL_NAME], out);
    else if (kind == RECORD_STACK)
        need_stack(kept, fields[STACK_FRAME], out);
    else if (kind == RECORD_SPAN && fields[SPAN_KIND] >= SPAN_COMPILE)
        need(kept, RECORD_SPAN_NAME, fields[SPAN_VALUE], out);
    else if (kind == RECORD_HEARTBEAT)
        need(kept, RECORD_SPAN_NAME, fields[HEARTBEAT_SPAN_NAME], out);
}

void kept_definitions_start_part(struct kept_definitions *kept, struct chunk_builder *out)
{
    static const int kinds[] = {RECORD_NOTE, RECORD_GPU, RECORD_SETUP, RECORD_GROUP};
    kept->part++;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct definition_list *list = &kept->lists[kinds[i]];
        int64_t since = kinds[i] == RECORD_GROUP ? recent_since(list, kept->share) : INT64_MIN;
        VEC_EACH (definition, list->all)
            if (definition->last_use > since)
                write_out(kept, definition, out);
    }
}

void kept_definitions_free(struct kept_definitions *kept)
{
    for (int kind = 0; kind < RECORD_KIND_LIMIT; kind++) {
        VEC_EACH (definition, kept->lists[kind].all)
            free(definition->fields);
        VEC_FREE(kept->lists[kind].all);
    }
    names_free(&kept->setup_keys);
    VEC_FREE(kept->setup_counts);
}
