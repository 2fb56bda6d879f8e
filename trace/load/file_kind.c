#include "trace/load/file_kind.h"

#include "base/input.h"
#include "base/numbers.h"
#include "trace/load/file_names.h"
#include "trace/load/readers.h"
#include "trace/text/table_text.h"

#define LARGEST_SEARCHED_DATA (64 << 20)
#define HASHED_BYTES 128
#define SEARCH_WINDOW (64 << 10)
#define EVENTS_KEY "\"traceEvents\""
#define EVENTS_KEY_WITHIN (4 << 20)

struct head {
    char bytes[INPUT_HEAD_SIZE + INPUT_MARGIN]; /* scanners look past the end */
    int64_t size;                               /* of the file, if it is not packed; or -1 */
    bool has_fault;
};

/* Empty if the file cannot be read. The result is kept in `head`. */
static struct text read_head(const char *path, struct head *head)
{
    struct input input;
    struct error ignored;
    *head = (struct head){.has_fault = true};
    if (!input_open(&input, path, INPUT_HEAD_SIZE, &ignored))
        return (struct text){head->bytes, 0};
    struct text text = input_head(&input);
    text.bytes = memcpy(head->bytes, text.bytes, text.length);
    head->size = input_size(&input);
    head->has_fault = input.fault[0];
    input_close(&input);
    return text;
}

const struct reader *file_reader_by_suffix(const char *path)
{
    for (int row = 0; row < reader_count(); row++) {
        const struct reader *reader = reader_at(row);
        for (size_t i = 0; i < COUNT_OF(reader->suffixes) && reader->suffixes[i]; i++)
            if (file_name_ends(path, reader->suffixes[i]))
                return reader;
    }
    return NULL;
}

/* Whether the last reader may have events to read in it, or damage to tell of. */
static bool may_be_trace(const char *path, struct text head)
{
    size_t at = text_starts(head, "\xef\xbb\xbf") ? 3 : 0;
    while (at < head.length && head.bytes[at] && strchr(" \t\r\n", head.bytes[at]))
        at++;
    if (at == head.length || (head.bytes[at] != '{' && head.bytes[at] != '['))
        return file_name_ends(path, ".json");
    struct input input;
    struct error ignored;
    if (!input_open(&input, path, SEARCH_WINDOW, &ignored))
        return true;
    bool has_key = false;
    for (size_t seen = 0; !has_key && seen < EVENTS_KEY_WITHIN && input_refill(&input);
         seen += SEARCH_WINDOW) {
        struct text text = {input.at, input.end - input.at};
        has_key = text_has(text, EVENTS_KEY) || text_has(text, "\"schemaVersion\"");
        input.at = input.end - min64((int64_t)text.length, sizeof EVENTS_KEY + 2);
    }
    has_key |= input.fault[0] != 0;
    input_close(&input);
    return has_key;
}

static enum file_match match_unclaimed(const char *path, struct text head, bool is_named,
                                       bool wants_tables)
{
    bool is_log = file_name_is_of_log(path);
    if (wants_tables && !is_named && text_starts(head, OPS_HEADING))
        return FILE_IGNORED;
    if (wants_tables && ((is_named && is_log) || table_text_is_found_in(path)))
        return FILE_RECOGNIZED;
    if (is_named)
        return FILE_DOUBTFUL;
    if (is_log)
        return wants_tables && head.length ? FILE_UNRELATED : FILE_IGNORED;
    if (!file_reader_by_suffix(path))
        return FILE_IGNORED;
    return may_be_trace(path, head) ? FILE_DOUBTFUL : FILE_UNRELATED;
}

/* Text or JSON that only lies in a folder, and is too large to be searched for a log's lines. */
static bool may_be_data_set(const char *path, const struct head *head)
{
    return head->size > LARGEST_SEARCHED_DATA &&
           (file_name_ends(path, ".txt") || file_name_ends(path, ".json"));
}

struct file_kind file_kind_of(const char *path, bool is_named, bool wants_tables)
{
    /* Spares opening each of thousands of rank files, perhaps on a network file system. */
    if (file_reader_by_suffix(path) == reader_at(0))
        return (struct file_kind){0, .match = FILE_RECOGNIZED};
    struct head buffer;
    struct text head = read_head(path, &buffer);
    struct text start = {head.bytes, min64((int64_t)head.length, HASHED_BYTES)};
    uint64_t hash = head.length ? text_hash(start, 0) | 1 : 0;
    /* The heads are asked first, as `claims` may read the whole file. */
    for (int match = FILE_RECOGNIZED; match >= FILE_CLAIMED; match--) {
        if (match == FILE_CLAIMED && !is_named && !wants_tables && may_be_data_set(path, &buffer))
            return (struct file_kind){reader_count() - 1,
                                      may_be_trace(path, head) ? FILE_DOUBTFUL : FILE_UNRELATED,
                                      hash};
        for (int row = 0; row < reader_count(); row++) {
            const struct reader *reader = reader_at(row);
            bool is_recognized = reader->recognizes(head);
            if (is_recognized != (match == FILE_RECOGNIZED) ||
                (wants_tables && !reader_has_tables(reader) &&
                 (!is_recognized || table_text_is_found_in(path))))
                continue;
            if (reader->claims ? reader->claims(path, head) : is_recognized)
                return (struct file_kind){row, match, hash};
        }
    }
    /* It might have been claimed, had it been readable. */
    is_named |= buffer.has_fault && file_name_is_wanted(path);
    return (struct file_kind){reader_count() - 1,
                              match_unclaimed(path, head, is_named, wants_tables), hash};
}

static const struct reader *reader_by_content(struct text head)
{
    for (int row = 0; row < reader_count(); row++)
        if (reader_at(row)->recognizes(head))
            return reader_at(row);
    return NULL;
}

bool file_name_is_wanted(const char *path)
{
    return file_reader_by_suffix(path) || file_name_is_of_log(path);
}

bool file_is_wanted(const char *path)
{
    struct head buffer;
    return file_name_is_wanted(path) ||
           (!string_ends(path, ".part") && file_head_is_wanted(read_head(path, &buffer)));
}

/* A reader may claim an empty file by its name, to say that a rank's is lost. */
bool file_head_is_wanted(struct text head)
{
    return head.length == 0 || reader_by_content(head);
}

bool file_seems_a_trace(const char *path)
{
    struct head buffer;
    return reader_by_content(read_head(path, &buffer)) != NULL;
}

bool file_is_from_a_job(const char *path)
{
    struct head buffer;
    struct text head = read_head(path, &buffer);
    const struct reader *reader = reader_by_content(head);
    return reader && (!reader->is_original || reader->is_original(head));
}

bool file_is_ops_result(const char *path)
{
    struct head buffer;
    return text_starts(read_head(path, &buffer), OPS_HEADING);
}
