#include "collector/recorder/rank_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/numbers.h"

#define FULL_CHUNK (128 << 10)
#define CLOSING_ROOM 256 /* bytes that the last chunk needs at most */
#define RESERVE_AHEAD (64 << 10)
#define MAX_PENDING_DEFINITIONS (8 << 20)
#define PARTS 8 /* so that seven eighths of the limit always hold data */

static int create(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

bool rank_writer_open(struct rank_writer *writer, const char *stem, struct disk_limit limit,
                      const struct record *identity)
{
    *writer = (struct rank_writer){.file = -1, .limit = limit, .identity = *identity};
    for (int attempt = 1; writer->file < 0 && (attempt == 1 || errno == EEXIST); attempt++) {
        free(writer->path);
        writer->path = attempt == 1 ? xformat("%s%s", stem, RANK_FILE_SUFFIX)
                                    : xformat("%s-%d%s", stem, attempt, RANK_FILE_SUFFIX);
        writer->file = create(writer->path);
    }
    if (writer->file < 0)
        return false;
    writer->stem = xstrndup(writer->path, strlen(writer->path) - strlen(RANK_FILE_SUFFIX));
    writer->identity.text = xstrndup(identity->text, identity->text_length);
    writer->identity.field_count = IDENTITY_FIELDS;
    return true;
}

void rank_writer_lose(struct rank_writer *writer, enum loss_reason reason, int64_t count)
{
    writer->unreported[reason] += count;
    writer->lost[reason] += count;
}

/* Makes sure that the file can grow to `size`, where the file system lets us ask. */
static bool reserve(struct rank_writer *writer, off_t size)
{
    struct rlimit most;
    if (getrlimit(RLIMIT_FSIZE, &most) == 0 && (rlim_t)size > most.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    for (off_t ahead = RESERVE_AHEAD; size > writer->reserved; ahead = 0) {
        if (fallocate(writer->file, FALLOC_FL_KEEP_SIZE, writer->size,
                      size + ahead - writer->size) == 0 ||
            (errno != ENOSPC && errno != EDQUOT))
            writer->reserved = size + ahead;
        else if (ahead == 0)
            return false;
    }
    return true;
}

static off_t size_of_full_parts(const struct rank_writer *writer)
{
    off_t size = 0;
    VEC_EACH (part, writer->full_parts)
        size += part->size;
    return size;
}

/* Whether the part being written may grow to `size`, once old ones have been deleted. */
static bool make_room(struct rank_writer *writer, off_t size)
{
    __auto_type parts = &writer->full_parts;
    while (parts->count && size_of_full_parts(writer) + size > writer->limit.bytes) {
        unlink(parts->items->path);
        free(parts->items->path);
        memmove(parts->items, parts->items + 1, --parts->count * sizeof *parts->items);
    }
    return size <= writer->limit.bytes;
}

static void append_head(const struct rank_writer *writer, octet_vec *out)
{
    struct chunk_builder *chunk = xcalloc(1, sizeof *chunk);
    rank_header_append(out);
    chunk_add(chunk, &writer->identity);
    chunk_pack(chunk, CHUNK_HOLDS_DEFINITIONS, out);
    bytes_append(out, writer->old_definitions.items, writer->old_definitions.count);
    VEC_FREE(chunk->raw);
    free(chunk);
}

/* Writes the head of `to`, and after it the chunks of `from`. */
static bool copy_chunks(struct rank_writer *to, const struct rank_writer *from)
{
    octet_vec head = {0};
    append_head(to, &head);
    to->head_size = (off_t)head.count;
    to->size = to->head_size + from->size - from->head_size;
    int source = open(from->path, O_RDONLY | O_CLOEXEC);
    bool copied = source >= 0 && write(to->file, head.items, head.count) == to->head_size;
    for (off_t at = from->head_size; copied && at < from->size;)
        copied = sendfile(to->file, source, &at, (size_t)(from->size - at)) > 0;
    if (source >= 0)
        close(source);
    VEC_FREE(head);
    return copied;
}

static void discard_file(struct rank_writer *writer)
{
    if (writer->file >= 0) {
        close(writer->file);
        unlink(writer->path);
        free((char *)writer->identity.text);
    }
    free(writer->path);
    free(writer->stem);
}

static void swap_strings(char **a, char **b)
{
    char *held = *a;
    *a = *b;
    *b = held;
}

bool rank_writer_relabel(struct rank_writer *writer, const char *stem, const char *identity)
{
    if (writer->identity.fields[IDENTITY_PART] > 0)
        return false;
    struct record record = writer->identity;
    record.text = identity;
    record.text_length = strlen(identity);
    struct rank_writer fresh;
    /* Under the same name it is replaced at a stroke, so that a reader never sees two. */
    bool stays = strcmp(stem, writer->stem) == 0;
    const char *name = basename(stem);
    char *hidden = xformat("%.*s.%s", (int)(name - stem), stem, name);
    bool moved = rank_writer_open(&fresh, stays ? hidden : stem, writer->limit, &record) &&
                 copy_chunks(&fresh, writer) && (!stays || rename(fresh.path, writer->path) == 0);
    free(hidden);
    if (moved && stays) {
        swap_strings(&fresh.path, &writer->path);
        swap_strings(&fresh.stem, &writer->stem);
    }
    discard_file(moved ? writer : &fresh);
    if (moved) {
        writer->path = fresh.path;
        writer->stem = fresh.stem;
        writer->file = fresh.file;
        writer->identity = fresh.identity;
        writer->size = fresh.size;
        writer->head_size = fresh.head_size;
        writer->reserved = 0;
    }
    return moved;
}

/* On failure, sets `reason`. The next chunk overwrites whatever part of this one was written. */
static bool write_chunk(struct rank_writer *writer, const struct chunk_builder *chunk,
                        off_t room_left, enum loss_reason *reason)
{
    bool holds_definitions = chunk == &writer->definitions;
    octet_vec *packed = &writer->packed;
    packed->count = 0;
    if (writer->size == 0)
        append_head(writer, packed);
    size_t head_size = packed->count;
    chunk_pack(chunk, holds_definitions ? CHUNK_HOLDS_DEFINITIONS : 0, packed);
    off_t end = writer->size + (off_t)packed->count;
    *reason = make_room(writer, end + room_left) ? LOSS_WRITE_FAILED : LOSS_SIZE_LIMIT;
    if (*reason == LOSS_SIZE_LIMIT)
        return false;
    errno = ENOSPC; /* what a short write means */
    if (!reserve(writer, end + room_left) || pwrite(writer->file, packed->items, packed->count,
                                                    writer->size) != (ssize_t)packed->count) {
        writer->write_errno = errno;
        return false;
    }
    writer->head_size += (off_t)head_size;
    writer->size = end;
    if (holds_definitions && writer->limit.drops_oldest)
        bytes_append(&writer->old_definitions, packed->items + head_size,
                     packed->count - head_size);
    return true;
}

/* Gives back what was reserved. NFS may report a failed write only now. */
static void close_part(struct rank_writer *writer)
{
    bool trimmed = ftruncate(writer->file, writer->size) == 0;
    if (close(writer->file) != 0 || !trimmed)
        writer->write_errno = errno;
}

static void start_part_if_due(struct rank_writer *writer)
{
    if (!writer->limit.drops_oldest ||
        writer->size - writer->head_size < writer->limit.bytes / PARTS)
        return;
    int64_t *number = &writer->identity.fields[IDENTITY_PART];
    char *path = xformat("%s.part%" PRId64 "%s", writer->stem, *number + 1, RANK_FILE_SUFFIX);
    int file = create(path);
    if (file < 0) {
        writer->write_errno = errno;
        free(path);
        return;
    }
    close_part(writer);
    VEC_PUSH(writer->full_parts, (struct part){writer->path, writer->size});
    writer->path = path;
    writer->file = file;
    writer->size = writer->reserved = writer->head_size = 0;
    ++*number;
}

/* Definitions are kept until they can be written, since later events need them. */
static void flush(struct rank_writer *writer, int64_t now, const struct record *last)
{
    enum loss_reason reason = LOSS_WRITE_FAILED;
    struct chunk_builder *events = &writer->events;
    if (!last && events->record_count)
        start_part_if_due(writer);
    if (writer->definitions.record_count &&
        write_chunk(writer, &writer->definitions, CLOSING_ROOM, &reason))
        chunk_clear(&writer->definitions);

    int64_t own_records = (int64_t)events->record_count;
    for (int i = 0; i < LOSS_REASON_COUNT; i++)
        if (writer->unreported[i])
            chunk_add(events, &(struct record){RECORD_LOSS, now, LOSS_FIELDS,
                                               .fields = {writer->unreported[i], i}});
    if (last)
        chunk_add(events, last);
    if (events->record_count && write_chunk(writer, events, last ? 0 : CLOSING_ROOM, &reason))
        memset(writer->unreported, 0, sizeof writer->unreported);
    else
        rank_writer_lose(writer, reason, own_records);
    chunk_clear(events);
}

void rank_writer_flush(struct rank_writer *writer, int64_t now)
{
    flush(writer, now, NULL);
}

void rank_writer_add(struct rank_writer *writer, const struct record *record)
{
    struct chunk_builder *chunk =
        record_is_definition(record->kind) ? &writer->definitions : &writer->events;
    size_t before = chunk->raw.count;
    if (before > MAX_PENDING_DEFINITIONS) {
        rank_writer_lose(writer, LOSS_WRITE_FAILED, 1);
        return;
    }
    chunk_add(chunk, record);
    if (before < FULL_CHUNK && chunk->raw.count >= FULL_CHUNK)
        rank_writer_flush(writer, record->time);
}

static void free_buffers(struct rank_writer *writer)
{
    VEC_EACH (part, writer->full_parts)
        free(part->path);
    VEC_FREE(writer->full_parts);
    VEC_FREE(writer->old_definitions);
    VEC_FREE(writer->definitions.raw);
    VEC_FREE(writer->events.raw);
    VEC_FREE(writer->packed);
}

void rank_writer_discard(struct rank_writer *writer)
{
    VEC_EACH (part, writer->full_parts)
        unlink(part->path);
    discard_file(writer);
    writer->path = NULL;
    free_buffers(writer);
}

void rank_writer_close(struct rank_writer *writer, const struct record *last)
{
    rank_writer_flush(writer, last->time);
    rank_writer_lose(writer, LOSS_WRITE_FAILED, (int64_t)writer->definitions.record_count);
    chunk_clear(&writer->definitions);
    flush(writer, last->time, last);
    close_part(writer);
    free(writer->stem);
    free((char *)writer->identity.text);
    free_buffers(writer);
}
