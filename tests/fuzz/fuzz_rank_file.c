/* Fuzzes the commands with rank files. */
#include "tests/fuzz/commands.h"
#include "trace/format/rank_codec.h"

/* A fuzzer cannot guess a checksum. Unless the part is a whole file, it is unpacked chunks, each
 * after its time, with "\n##\n" between them. */
static void make_file(struct text part, byte_vec *file)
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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, ALL_COMMANDS, RANK_FILE_SUFFIX, make_file);
    return 0;
}
