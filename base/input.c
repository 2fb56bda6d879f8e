#include "base/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/numbers.h"
#include "base/packing.h"
#include "base/stored_files.h"

#define GZIP_MAGIC "\x1f\x8b"
#define DEFLATED_MEMBER GZIP_MAGIC "\x08"
/* More than a usual member's header, which ISA-L wants in one piece. */
#define HEADER_ROOM 1024

static atomic_int_fast64_t bytes_read;

int64_t input_bytes_read(void)
{
    return bytes_read;
}

static void note_fault(struct input *input, const char *fault)
{
    if (!input->fault[0])
        snprintf(input->fault, sizeof input->fault, "%.127s", fault);
}

void input_refuse(struct input *input, const char *reason)
{
    snprintf(input->fault, sizeof input->fault, "%s", reason);
    input->is_refused = true;
}

/* Fewer than `count` only at the end or a fault. */
static size_t read_file(struct input *input, char *bytes, size_t count)
{
    size_t total = 0;
    while (total < count && !input->fault[0]) {
        ssize_t got =
            input->stored
                ? stored_file_read(input->stored, bytes + total, count - total, input->position)
                : pread(input->descriptor, bytes + total, count - total, input->position);
        if (got == 0)
            break;
        if (got < 0 && errno != EINTR)
            note_fault(input, strerror(errno));
        total += got > 0 ? got : 0;
        input->position += got > 0 ? got : 0;
    }
    bytes_read += (int64_t)total;
    input->taken += total;
    return total;
}

static struct text raw_bytes(struct input *input, size_t wanted)
{
    struct inflate_buffers *buffers = &input->buffers;
    size_t kept = buffers->in_end - buffers->in;
    if (kept < wanted) {
        buffers->in = memmove(input->raw, buffers->in, kept);
        buffers->in_end =
            buffers->in + kept + read_file(input, buffers->in + kept, input->raw_capacity - kept);
    }
    return (struct text){buffers->in, buffers->in_end - buffers->in};
}

static void make_window(struct input *input, size_t capacity)
{
    char *old = input->buffer;
    size_t kept = old ? input->end - input->at : 0;
    input->buffer = memset(xmalloc(capacity + 2 * INPUT_MARGIN), 0, INPUT_MARGIN);
    input->capacity = capacity;
    if (kept)
        memcpy(input->buffer + INPUT_MARGIN, input->at, kept);
    input->at = input->buffer + INPUT_MARGIN;
    input->end = input->at + kept;
    free(old);
}

bool input_open(struct input *input, const char *path, size_t window, struct error *error)
{
    const struct stored_file *stored = stored_files_find(path);
    *input = (struct input){.is_corrupt = stored && stored->is_corrupt,
                            .descriptor = stored ? -1 : open(path, O_RDONLY | O_CLOEXEC),
                            .stored = stored,
                            .raw_capacity = HEADER_ROOM + window / 4};
    if (!stored && input->descriptor < 0)
        return FAIL(error, "%s: %s", path, strerror(errno));
    input->buffers.in = input->buffers.in_end = input->raw = xmalloc(input->raw_capacity);
    struct text head = raw_bytes(input, HEADER_ROOM);
    if (text_starts(head, GZIP_MAGIC))
        input->inflater = inflater_new(input->uses_isal = gzip_has_isal());
    else if (packing_is_known(head))
        input->unpacker = unpacker_new(head);
    make_window(input, window);
    return true;
}

static bool has_another_member(struct input *input)
{
    /* Tapes and some archivers pad with zeroes. */
    while (raw_bytes(input, 1).length && *input->buffers.in == 0)
        input->buffers.in++;
    struct text next = raw_bytes(input, HEADER_ROOM);
    if (next.length && !text_starts(next, GZIP_MAGIC))
        note_fault(input, "the gzip data is followed by something else");
    return text_starts(next, GZIP_MAGIC);
}

/* Returns what is wrong with the data, or NULL. */
static const char *inflate_into(struct input *input, char *bytes, size_t count)
{
    struct inflate_buffers *buffers = &input->buffers;
    buffers->out = bytes;
    buffers->out_end = bytes + count;
    while (buffers->out < buffers->out_end &&
           (!input->between_members || has_another_member(input))) {
        const char *before = buffers->out;
        bool is_starved = raw_bytes(input, 1).length == 0;
        enum inflate_status status = inflater_run(input->inflater, buffers);
        input->between_members = status == INFLATE_ENDED;
        input->is_corrupt |= status == INFLATE_CORRUPT && !input->uses_isal;
        if (status == INFLATE_CORRUPT)
            return "the gzip data is corrupt";
        if (status == INFLATE_GOING && is_starved && buffers->out == before)
            return "the gzip data is cut short";
    }
    return NULL;
}

/* zlib gives every byte before the damage, and accepts a few rare streams that ISA-L does not.
 * The bytes that were already returned are inflated again, into `scratch`. */
static bool start_over_with_zlib(struct input *input, char *scratch, size_t size)
{
    input->position = 0;
    inflater_free(input->inflater);
    input->inflater = inflater_new(input->uses_isal = false);
    input->between_members = false;
    input->buffers.in = input->buffers.in_end;
    input->taken = 0;
    for (uint64_t left = input->inflated; left; left -= input->buffers.out - scratch)
        if (inflate_into(input, scratch, left < size ? left : size) ||
            input->buffers.out == scratch)
            return false;
    return true;
}

/* Nothing in a gzip member can be read after damage, but the next member can. */
static bool skip_to_next_member(struct input *input)
{
    const size_t length = strlen(DEFLATED_MEMBER);
    for (struct text raw; (raw = raw_bytes(input, HEADER_ROOM)).length >= length;) {
        const char *found = memmem(raw.bytes, raw.length, DEFLATED_MEMBER, length);
        input->buffers.in += found ? (size_t)(found - raw.bytes) : raw.length - length + 1;
        if (found) {
            inflater_free(input->inflater);
            input->inflater = inflater_new(false);
            input->between_members = false;
            input->broken_members++;
            return true;
        }
    }
    return false;
}

static size_t read_inflated(struct input *input, char *bytes, size_t count)
{
    const char *fault = inflate_into(input, bytes, count);
    if (fault && input->uses_isal) {
        if (start_over_with_zlib(input, bytes, count))
            fault = inflate_into(input, bytes, count);
        else
            input->buffers.out = bytes;
    }
    if (fault && !input->uses_isal && skip_to_next_member(input)) {
        input->buffers.out -= input->buffers.out == input->buffers.out_end;
        *input->buffers.out++ = 0;
    } else if (fault) {
        note_fault(input, fault);
    }
    return input->buffers.out - bytes;
}

static struct text take_raw_bytes(void *context)
{
    struct input *input = context;
    struct text raw = raw_bytes(input, 1);
    input->buffers.in = input->buffers.in_end;
    return raw;
}

static size_t read_unpacked(struct input *input, char *bytes, size_t count)
{
    struct error error;
    enum unpack_status status = unpacker_read(
        input->unpacker, (struct packed_source){take_raw_bytes, input}, bytes, &count, &error);
    if (status != UNPACK_FINE)
        note_fault(input, error.text);
    input->is_corrupt |= status == UNPACK_CORRUPT;
    return count;
}

static size_t read_plain(struct input *input, char *bytes, size_t count)
{
    size_t held = min64(input->buffers.in_end - input->buffers.in, (int64_t)count);
    memcpy(bytes, input->buffers.in, held);
    input->buffers.in += held;
    return held + read_file(input, bytes + held, count - held);
}

bool input_refill(struct input *input)
{
    size_t kept = input->end - input->at;
    if (kept >= MAX_VALUE_BYTES)
        note_fault(input, "one value is longer than 64 MiB");
    input->exhausted |= input->fault[0] != 0;
    if (input->exhausted)
        return false;
    if (kept * 2 > input->capacity && input->capacity < MAX_VALUE_BYTES)
        make_window(input, 2 * input->capacity);
    char *window = memmove(input->buffer + INPUT_MARGIN, input->at, kept);
    size_t added = (input->inflater   ? read_inflated
                    : input->unpacker ? read_unpacked
                                      : read_plain)(input, window + kept, input->capacity - kept);
    input->inflated += added;
    if (input->inflated > FREE_INFLATION + MAX_INFLATION * input->taken)
        input_refuse(input, INFLATES_TOO_FAR);
    if (added == 0 && input->stored && input->stored->fault)
        note_fault(input, input->stored->fault);
    input->at = window;
    input->end = memset(window + kept + added, 0, INPUT_MARGIN);
    input->exhausted = added == 0;
    return added > 0;
}

bool input_need(struct input *input, size_t count)
{
    while ((size_t)(input->end - input->at) < count)
        if (!input_refill(input))
            return false;
    return true;
}

struct text input_head(struct input *input)
{
    input_need(input, INPUT_HEAD_SIZE);
    return (struct text){input->at, min64(input->end - input->at, INPUT_HEAD_SIZE)};
}

bool input_is_packed(struct text head)
{
    return text_starts(head, GZIP_MAGIC) || packing_is_known(head);
}

int64_t input_size(const struct input *input)
{
    struct stat status;
    if (input->inflater || input->unpacker)
        return -1;
    if (input->stored)
        return input->stored->fault ? -1 : input->stored->size;
    return fstat(input->descriptor, &status) == 0 ? status.st_size : -1;
}

void input_jump(struct input *input, int64_t offset)
{
    if (input->inflater || input->unpacker)
        return;
    input->position = offset;
    input->exhausted = false;
    input->at = input->end;
    input->buffers.in = input->buffers.in_end;
}

bool input_is_plain_file(const struct input *input)
{
    return !input->stored && !input->inflater && !input->unpacker;
}

void input_close(struct input *input)
{
    if (!input->stored)
        close(input->descriptor);
    unpacker_free(input->unpacker);
    inflater_free(input->inflater);
    free(input->raw);
    free(input->buffer);
}
