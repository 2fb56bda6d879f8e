/* Reads NVTX's ranges and marks, and their payloads. */
#include <inttypes.h>
#include <math.h>

#include "base/limits.h"
#include "base/numbers.h"
#include "trace/json/json.h"
#include "trace/nsight/nccl_calls.h"
#include "trace/nsight/range_names.h"
#include "trace/nsight/table_scan.h"

#define COLUMNS                                                                                    \
    "start end eventType globalTid domainId text textId jsonText jsonTextId binaryData "           \
    "uint64Value int64Value uint32Value int32Value doubleValue floatValue "
enum column {
    TYPE = 2,
    THREAD,
    DOMAIN,
    TEXT,
    TEXT_ID,
    JSON,
    JSON_ID,
    BINARY,
    FIRST_NUMBER,
    COLUMN_COUNT = FIRST_NUMBER + 6
};

/* Of ENUM_NSYS_EVENT_TYPE. The others name threads, categories and domains. */
#define TYPE_MARK 34
#define TYPE_PUSH_POP 59
#define TYPE_START_END 60

/* A binary payload starts with its domain, schema, size and offset, of 8 bytes each. */
#define BINARY_HEADER 32
#define MAX_FIELDS 16

struct payload_field {
    uint32_t name;
    size_t offset, size;
};

struct schema {
    size_t count;
    struct payload_field fields[MAX_FIELDS];
};

struct nvtx_scan {
    struct table_scan *scan;
    sqlite3_stmt *query;
    struct names schema_ids;
    VEC(struct schema) schemas;
    byte_vec payload;
};

/* Only for the types that NCCL's payloads have: NVTX's int, uint64_t and size_t. */
static size_t size_of_type(int64_t type)
{
    return type == 5 ? 4 : type == 18 || type == 22 ? 8 : 0;
}

/* Each process lists the schemas anew. NCCL gives its own the same
 * numbers in all. */
static void read_schemas(struct nvtx_scan *nvtx)
{
    struct database *database = &nvtx->scan->database;
    sqlite3_stmt *query = database_select(database, "NVTX_PAYLOAD_SCHEMA_ENTRIES",
                                          "domainId schemaId idx type name offset ", NULL);
    while (database_next(database, query)) {
        const uint64_t key[] = {(uint64_t)database_integer(query, 0),
                                (uint64_t)database_integer(query, 1)},
                       place = (uint64_t)database_integer(query, 2);
        nvtx->scan->export->has_payload_schemas = true;
        if (place >= MAX_FIELDS || nvtx->schemas.count > MAX_GROUPS)
            continue;
        size_t index =
            names_intern(&nvtx->schema_ids, (struct text){(const char *)key, sizeof key});
        if (index == nvtx->schemas.count)
            VEC_PUSH(nvtx->schemas, (struct schema){0});
        struct schema *schema = &nvtx->schemas.items[index];
        struct text name = database_text(database, query, 4);
        name.length = (size_t)min64((int64_t)name.length, 64);
        schema->count = (size_t)max64((int64_t)schema->count, (int64_t)place + 1);
        schema->fields[place] = (struct payload_field){table_scan_name(nvtx->scan, name),
                                                       (size_t)max64(database_integer(query, 5), 0),
                                                       size_of_type(database_integer(query, 3))};
    }
    sqlite3_finalize(query);
}

static void add_member(byte_vec *object, struct text key, const char *value)
{
    if (object->count)
        VEC_LAST(*object) = ',';
    bytes_add(object, text_of(object->count ? "\"" : "{\""));
    bytes_add(object, key);
    bytes_add(object, text_of("\":"));
    bytes_add(object, text_of(value));
    VEC_PUSH(*object, '}');
}

static void decode_binary(struct nvtx_scan *nvtx, struct text binary)
{
    if (binary.length < BINARY_HEADER)
        return;
    const uint64_t key[] = {load_word(binary.bytes), load_word(binary.bytes + 8)};
    size_t index = names_find(&nvtx->schema_ids, (struct text){(const char *)key, sizeof key});
    struct text data = text_after(binary, BINARY_HEADER);
    for (size_t i = 0; index < nvtx->schemas.count && i < nvtx->schemas.items[index].count; i++) {
        const struct payload_field *field = &nvtx->schemas.items[index].fields[i];
        char bytes[8] = {0}, value[24];
        if (!field->size || field->offset + field->size > data.length)
            continue;
        memcpy(bytes, data.bytes + field->offset, field->size);
        if (field->size == 4)
            snprintf(value, sizeof value, "%" PRId32, (int32_t)load_word(bytes));
        else
            snprintf(value, sizeof value, "%" PRIu64, load_word(bytes));
        add_member(&nvtx->payload, names_get(&nvtx->scan->export->names, field->name), value);
    }
}

static void take_json(byte_vec *payload, struct text json)
{
    struct json_cursor cursor = json_cursor_of(json);
    struct text value =
        json.length && json_peek(&cursor) == '{' ? json_value(&cursor) : (struct text){0};
    if (value.length && cursor.status == JSON_OK)
        json_write_value(payload, value);
}

static bool has(const struct nvtx_scan *nvtx, int column)
{
    return sqlite3_column_type(nvtx->query, column) != SQLITE_NULL;
}

static struct text read_payload(struct nvtx_scan *nvtx)
{
    struct table_scan *scan = nvtx->scan;
    byte_vec *payload = &nvtx->payload;
    payload->count = 0;
    if (has(nvtx, JSON))
        take_json(payload, database_text(&scan->database, nvtx->query, JSON));
    if (!payload->count && has(nvtx, JSON_ID)) {
        uint32_t name = table_scan_string(scan, database_integer(nvtx->query, JSON_ID));
        char *json = json_unescape(names_get(&scan->export->names, name));
        database_spend(&scan->database, (int64_t)strlen(json));
        take_json(payload, text_of(json));
        free(json);
    }
    if (!payload->count && has(nvtx, BINARY))
        decode_binary(nvtx, database_text(&scan->database, nvtx->query, BINARY));
    for (int column = FIRST_NUMBER; column < COLUMN_COUNT && !payload->count; column++) {
        int type = sqlite3_column_type(nvtx->query, column);
        if (type == SQLITE_INTEGER ||
            (type == SQLITE_FLOAT && isfinite(sqlite3_column_double(nvtx->query, column))))
            add_member(payload, text_of("payload"),
                       (const char *)sqlite3_column_text(nvtx->query, column));
    }
    return text_in(payload);
}

static void note_step(struct process *process, const struct row *row, struct text name)
{
    int64_t number = row->end == UNKNOWN ? UNKNOWN : range_name_step(name);
    if (number == UNKNOWN)
        return;
    process->has_unordered_steps |=
        number <= process->last_step || row->start < process->last_step_end;
    process->last_step = number;
    process->last_step_end = row->end;
    process->steps++;
}

static void note_nccl_call(struct process *process, struct text name, struct text payload)
{
    struct membership membership = nccl_membership_of(payload);
    process->calls_nccl |= op_from_name(name) != OP_UNKNOWN;
    process->has_payloads |= payload.length > 0;
    if (membership.size && process->communicators.count < MAX_GROUPS)
        VEC_PUSH(process->communicators, membership);
}

static void take_event(struct nvtx_scan *nvtx, int64_t type)
{
    struct table_scan *scan = nvtx->scan;
    sqlite3_stmt *query = nvtx->query;
    struct row row =
        table_scan_row(scan, query, type == TYPE_START_END ? ROW_STARTED_RANGE : ROW_RANGE);
    if (type == TYPE_MARK || !has(nvtx, 1))
        row.kind = type == TYPE_MARK || type == UNKNOWN ? ROW_MARK : ROW_OPEN_RANGE;
    int64_t thread = database_integer(query, THREAD);
    struct process *process = table_scan_process(scan, thread);
    row.track = thread_of(thread);
    struct text payload = read_payload(nvtx), text = database_text(&scan->database, query, TEXT);
    char *escaped = text.length ? json_escape(text) : NULL;
    row.name = escaped ? 0 : table_scan_string(scan, database_integer(query, TEXT_ID));
    struct text name = escaped ? text_of(escaped) : names_get(&scan->export->names, row.name);
    if (row.kind == ROW_RANGE && database_integer(query, DOMAIN) != 0 && nccl_is_call(name)) {
        row.kind = ROW_NCCL_CALL;
        note_nccl_call(process, name, payload);
    } else if (row.kind == ROW_RANGE || row.kind == ROW_STARTED_RANGE) {
        note_step(process, &row, name);
    }
    export_add_row(scan->export, process, row, escaped ? name : (struct text){0}, payload);
    free(escaped);
}

void nvtx_table_read(struct table_scan *scan)
{
    struct nvtx_scan nvtx = {
        scan, .query = database_select(&scan->database, "NVTX_EVENTS", COLUMNS, NULL)};
    read_schemas(&nvtx);
    while (database_next(&scan->database, nvtx.query)) {
        int64_t type = database_integer(nvtx.query, TYPE);
        if (type == TYPE_PUSH_POP || type == TYPE_START_END || type == TYPE_MARK || type == UNKNOWN)
            take_event(&nvtx, type);
    }
    sqlite3_finalize(nvtx.query);
    names_free(&nvtx.schema_ids);
    VEC_FREE(nvtx.schemas);
    VEC_FREE(nvtx.payload);
}
