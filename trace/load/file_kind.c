#include "trace/load/file_kind.h"

#include "base/input.h"
#include "trace/load/readers.h"

struct head {
    char bytes[INPUT_HEAD_SIZE];
};

/* Empty if the file cannot be read. The result is kept in `head`. */
static struct text read_head(const char *path, struct head *head)
{
    struct input input;
    struct error ignored;
    if (!input_open(&input, path, INPUT_HEAD_SIZE, &ignored))
        return text_of("");
    struct text text = input_head(&input);
    text.bytes = memcpy(head->bytes, text.bytes, text.length);
    input_close(&input);
    return text;
}

int file_choose_reader(const char *path)
{
    /* Spares opening each of thousands of rank files, perhaps on a network file system. */
    if (reader_at(0)->claims && reader_at(0)->claims(path, text_of("")))
        return 0;
    struct head buffer;
    struct text head = read_head(path, &buffer);
    int row = 0;
    for (; row + 1 < reader_count(); row++) {
        const struct reader *reader = reader_at(row);
        if (reader->claims ? reader->claims(path, head) : reader->recognizes(head))
            break;
    }
    return row;
}

const struct reader *file_reader_by_suffix(const char *path)
{
    for (int row = 0; row < reader_count(); row++) {
        const struct reader *reader = reader_at(row);
        for (size_t i = 0; i < COUNT_OF(reader->suffixes) && reader->suffixes[i]; i++)
            if (string_ends(path, reader->suffixes[i]))
                return reader;
    }
    return NULL;
}

static const struct reader *reader_by_content(struct text head)
{
    for (int row = 0; row < reader_count(); row++)
        if (reader_at(row)->recognizes(head))
            return reader_at(row);
    return NULL;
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
