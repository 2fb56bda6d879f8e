#include "trace/ddpt/rank_scanner.h"

#include <inttypes.h>

#include "base/limits.h"
#include "trace/event.h"

#define WINDOW (16 << 10)

static int64_t take_header(struct input *input)
{
    if (!input_need(input, RANK_FILE_HEADER_SIZE))
        return -1;
    input->at += RANK_FILE_HEADER_SIZE;
    return rank_header_version(input->at - RANK_FILE_HEADER_SIZE);
}

bool rank_scanner_open(struct rank_scanner *scanner, const char *path, struct error *error)
{
    *scanner = (struct rank_scanner){0};
    if (!input_open(&scanner->input, path, WINDOW, error))
        return false;
    bool is_empty = !input_need(&scanner->input, 1);
    int64_t version = take_header(&scanner->input);
    if (version == RANK_FILE_VERSION)
        return true;
    input_close(&scanner->input);
    if (version < 0)
        return FAIL(error, "%s: %s", path,
                    scanner->input.fault[0] ? scanner->input.fault
                    : is_empty              ? "the file is empty"
                                            : "not a rank file, or its start is lost");
    return FAIL(error, "%s: rank file format %" PRId64 " needs a newer ddptrace; this one reads %d",
                path, version, RANK_FILE_VERSION);
}

static bool next_chunk(struct rank_scanner *scanner)
{
    struct input *input = &scanner->input;
    if (scanner->records > FREE_RECORDS + MAX_RECORDS_PER_BYTE * input->taken) {
        input_refuse(input, "it unpacks to over 32 records for each of its bytes");
        return false;
    }
    while (input_need(input, CHUNK_HEADER_SIZE)) {
        size_t size = chunk_size(input->at);
        if (size && input_need(input, size) && chunk_unpack(&scanner->chunk, input->at)) {
            input->at += size;
            return true;
        }
        input->at++;
        scanner->damaged_bytes++;
    }
    scanner->damaged_bytes += input->end - input->at;
    input->at = input->end;
    return false;
}

bool rank_scanner_next(struct rank_scanner *scanner, struct record *record)
{
    struct chunk_cursor *chunk = &scanner->chunk;
    for (;;) {
        if (chunk_next(chunk, record)) {
            scanner->records += 1 + record->text_length / sizeof *record;
            if (record->time >= 0 && record->time <= MAX_TIME)
                return true;
            chunk->malformed = true;
        }
        if (chunk->malformed)
            scanner->damaged_bytes += chunk->raw.count - chunk->at + 1;
        chunk->malformed = false;
        chunk->at = chunk->raw.count;
        if (!next_chunk(scanner))
            return false;
    }
}

void rank_scanner_close(struct rank_scanner *scanner)
{
    input_close(&scanner->input);
    VEC_FREE(scanner->chunk.raw);
}

int64_t rank_scanner_last_time(const char *path)
{
    const int64_t tail_size = 512 << 10; /* more than two of the recorder's largest chunks */
    struct rank_scanner scanner;
    struct error ignored;
    if (!rank_scanner_open(&scanner, path, &ignored))
        return UNKNOWN;
    int64_t size = input_size(&scanner.input);
    if (size > tail_size + WINDOW)
        input_jump(&scanner.input, size - tail_size);
    int64_t last = UNKNOWN;
    while (next_chunk(&scanner))
        if (scanner.chunk.time >= 0 && scanner.chunk.time <= MAX_TIME)
            last = max64(last, scanner.chunk.time);
    rank_scanner_close(&scanner);
    return last;
}
