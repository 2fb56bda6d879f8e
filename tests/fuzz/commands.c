#include "tests/fuzz/commands.h"

#include <stdio.h>
#include <unistd.h>

#include "base/input.h"
#include "cli/commands.h"
#include "trace/format/rank_codec.h"
#include "trace/json/json.h"

#define MAX_FILES 4
#define MAX_WORDS 16

static const char *const commands[] = {"ops --format json -o out.json",
                                       "ops --group-by shape --group-by stack -o out.txt",
                                       "ops --format csv --sort cpu_avg --steps 1:9 -o out.txt",
                                       "ops --diff -o out.txt",
                                       "report --format json -o out.json",
                                       "report --all -o out.txt",
                                       "report --format html -o out.txt",
                                       "report --format csv --table steps --last 1s -o out.txt",
                                       "merge -o out.json",
                                       "merge --worst --detail gpu -o out.json",
                                       "merge -o out.pftrace"};
#define TABLE_COMMAND_COUNT 5

struct text take_part(struct text *rest, const char *separator)
{
    const char *end =
        rest->length ? memmem(rest->bytes, rest->length, separator, strlen(separator)) : NULL;
    struct text part = {rest->bytes, end ? (size_t)(end - rest->bytes) : rest->length};
    *rest = text_after(*rest, part.length + (end ? strlen(separator) : 0));
    return part;
}

void make_rank_file(struct text part, byte_vec *file)
{
    octet_vec packed = {0};
    if (text_starts(part, RANK_FILE_MAGIC)) {
        bytes_add(file, part);
        return;
    }
    rank_header_append(&packed);
    while (part.length) {
        struct text records = take_part(&part, "\n##\n");
        struct chunk_builder chunk = {0};
        if (records.length <= sizeof chunk.time)
            continue;
        memcpy(&chunk.time, records.bytes, sizeof chunk.time);
        bytes_append(&chunk.raw, records.bytes + sizeof chunk.time,
                     records.length - sizeof chunk.time);
        chunk_pack(&chunk, 0, &packed);
        VEC_FREE(chunk.raw);
    }
    bytes_add(file, (struct text){(const char *)packed.items, packed.count});
    VEC_FREE(packed);
}

static void write_file(const char *path, struct text part,
                       void (*make_file)(struct text, byte_vec *))
{
    byte_vec bytes = {0};
    if (make_file)
        make_file(part, &bytes);
    else
        bytes_add(&bytes, part);
    FILE *file = fopen(path, "w");
    if (!file || (bytes.count && !fwrite(bytes.items, bytes.count, 1, file)) || fclose(file))
        abort();
    VEC_FREE(bytes);
}

static void check_json(const char *path)
{
    struct input input;
    struct error error;
    if (!input_open(&input, path, 4096, &error))
        return;
    input_need(&input, SIZE_MAX);
    struct text whole = {input.at, input.end - input.at};
    struct json_cursor cursor = json_cursor_of(whole);
    if (!input.fault[0] && (!json_value(&cursor).bytes || !json_is_strict(whole)))
        abort();
    input_close(&input);
}

static int call(char *line)
{
    char *words[MAX_WORDS] = {"ddptrace"};
    int count = 1;
    while (line)
        words[count++] = strsep(&line, " ");
    optind = 0;
    return (words[1][0] == 'o'   ? command_ops
            : words[1][0] == 'r' ? command_report
                                 : command_merge)(count, words);
}

void run_command(struct text input, enum command_set set, const char *suffix,
                 void (*make_file)(struct text part, byte_vec *file))
{
    if (input.length == 0)
        return;
    size_t choices = set == TABLE_COMMANDS ? TABLE_COMMAND_COUNT : COUNT_OF(commands);
    char line[256], path[32];
    int length = snprintf(line, sizeof line, "%s --threads=1",
                          commands[(unsigned char)input.bytes[0] % choices]);
    struct text rest = text_after(input, 1), part = {0};
    for (int rank = 0; rank < MAX_FILES && (rank < 2 || rest.length); rank++) {
        part = rest.length ? take_part(&rest, "\n@@\n") : part;
        snprintf(path, sizeof path, "rank%d%s", rank, suffix);
        write_file(path, part, make_file);
        length += snprintf(line + length, sizeof line - length, " %s", path);
    }
    unlink("out.json");
    if (call(line) == STATUS_DONE)
        check_json("out.json");
}
