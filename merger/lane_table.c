#include "merger/lane_table.h"

#include "trace/json.h"

static size_t find_entry(struct lane_table *table, size_t process, struct text own_id)
{
    size_t length = sizeof process + own_id.length;
    VEC_RESERVE(table->key, length);
    memcpy(table->key.items, &process, sizeof process);
    if (own_id.length)
        memcpy(table->key.items + sizeof process, own_id.bytes, own_id.length);
    size_t index = names_intern(&table->keys, (struct text){table->key.items, length});
    if (index == table->entries.count) {
        const char *kind = process == NO_PROCESS ? "process " : "thread ";
        char *name = xformat("%s%.*s", text_to_int(own_id) == UNKNOWN ? "" : kind,
                             (int)own_id.length, own_id.length ? own_id.bytes : "");
        VEC_PUSH(table->entries, (struct lane_entry){process, 0, name, NULL, UNKNOWN});
    }
    return index;
}

static void replace(char **string, struct text value)
{
    if (!value.bytes)
        return;
    value = json_unquote(value);
    free(*string);
    *string = xstrndup(value.bytes, value.length);
}

bool lane_table_take_metadata(struct lane_table *table, const struct trace_event *event)
{
    size_t index = find_entry(table, NO_PROCESS, event->process);
    if (text_starts(event->name, "thread_"))
        index = find_entry(table, index, event->thread);
    struct lane_entry *entry = &table->entries.items[index];
    if (text_is(event->name, "process_name") || text_is(event->name, "thread_name"))
        replace(&entry->name, json_member(event->args, "name"));
    else if (text_is(event->name, "process_labels"))
        replace(&entry->label, json_member(event->args, "labels"));
    else if (text_is(event->name, "process_sort_index") ||
             text_is(event->name, "thread_sort_index"))
        entry->sort_index = json_int(json_member(event->args, "sort_index"));
    else
        return false;
    return true;
}

static int64_t use_entry(struct lane_table *table, size_t index)
{
    struct lane_entry *entry = &table->entries.items[index];
    if (entry->id == 0)
        entry->id = id_range_at(&table->range, table->used++);
    return entry->id;
}

struct lane_ids lane_table_use(struct lane_table *table, const struct trace_event *event)
{
    size_t process = find_entry(table, NO_PROCESS, event->process);
    struct lane_ids ids = {.process = use_entry(table, process)};
    ids.thread = use_entry(table, find_entry(table, process, event->thread));
    return ids;
}

void lane_table_free(struct lane_table *table)
{
    VEC_EACH (entry, table->entries) {
        free(entry->name);
        free(entry->label);
    }
    VEC_FREE(table->entries);
    VEC_FREE(table->key);
    names_free(&table->keys);
}
