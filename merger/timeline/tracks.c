#include "merger/timeline/tracks.h"

#include <stdio.h>

#include "trace/json/json.h"

static size_t find_entry(struct track_table *table, size_t process, enum track_kind track_kind,
                         struct text own_id)
{
    table->key.count = 0;
    bytes_add(&table->key, (struct text){(const char *)(const size_t[]){process, track_kind},
                                         2 * sizeof(size_t)});
    bytes_add(&table->key, own_id);
    size_t index = names_intern(&table->keys, text_in(&table->key));
    if (index == table->entries.count) {
        const char *kind = process == NO_PROCESS ? "process " : "thread ";
        char *name = xformat("%s%.*s", text_to_int(own_id) == UNKNOWN ? "" : kind,
                             (int)own_id.length, own_id.length ? own_id.bytes : "");
        VEC_PUSH(table->entries,
                 (struct track_entry){process, 0, name, NULL, UNKNOWN, .kind = track_kind});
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

bool track_table_take_metadata(struct track_table *table, const struct trace_event *event)
{
    size_t index = find_entry(table, NO_PROCESS, TRACK_OWN, event->process);
    if (text_starts(event->name, "thread_"))
        index = find_entry(table, index, TRACK_OWN, event->thread);
    struct track_entry *entry = &table->entries.items[index];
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

static size_t use_entry(struct track_table *table, size_t index)
{
    struct track_entry *entry = &table->entries.items[index];
    if (entry->id == 0)
        entry->id = id_range_at(&table->range, table->used++);
    return index;
}

size_t track_table_named(struct track_table *table, const struct trace_event *event,
                         enum track_kind kind, struct text name)
{
    size_t process = use_entry(table, find_entry(table, NO_PROCESS, TRACK_OWN, event->process));
    return use_entry(table, find_entry(table, process, kind, name));
}

size_t track_table_thread(struct track_table *table, const struct trace_event *event)
{
    uint64_t key = event_track_key(event);
    __auto_type recent = &table->recent_threads[key % RECENT_THREADS];
    if (recent->entry == 0 || recent->key != key)
        recent->entry = track_table_named(table, event, TRACK_OWN, event->thread);
    recent->key = key;
    return recent->entry;
}

size_t track_table_extra(struct track_table *table, size_t thread, uint32_t number)
{
    char name[48];
    if (number == 0)
        return thread;
    snprintf(name, sizeof name, "%zu (overlap %u)", thread, number);
    size_t index =
        find_entry(table, table->entries.items[thread].process, TRACK_EXTRA, text_of(name));
    table->entries.items[index].thread = thread;
    return use_entry(table, index);
}

void track_table_name_extra(struct track_table *table, size_t extra)
{
    struct track_entry *entry = &table->entries.items[extra];
    const struct track_entry *thread = &table->entries.items[entry->thread];
    char *name = xformat("%s%s", thread->name, strchr(entry->name, ' '));
    free(entry->name);
    entry->name = name;
    entry->sort_index = thread->sort_index >= 0 ? thread->sort_index : thread->id;
}

void track_table_free(struct track_table *table)
{
    VEC_EACH (entry, table->entries) {
        free(entry->name);
        free(entry->label);
    }
    VEC_FREE(table->entries);
    VEC_FREE(table->key);
    names_free(&table->keys);
}
