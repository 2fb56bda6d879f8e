#include "collector/launcher/rank_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/numbers.h"

#define FULL_CHUNK (128 << 10)
#define CLOSING_ROOM 256 /* bytes that the last chunk needs at most */
#define RESERVE_AHEAD (64 << 10)
#define MOST_PENDING_DEFINITIONS (8 << 20)

bool rank_writer_open(struct rank_writer *writer, const char *stem, int64_t size_limit)
{
    *writer = (struct rank_writer){.file = -1, .limit = size_limit};
    for (int attempt = 1; writer->file < 0 && (attempt == 1 || errno == EEXIST); attempt++) {
        free(writer->path);
        writer->path = attempt == 1 ? xformat("%s%s", stem, RANK_FILE_SUFFIX)
                                    : xformat("%s-%d%s", stem, attempt, RANK_FILE_SUFFIX);
        writer->file = open(writer->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    return writer->file >= 0;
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

/* On failure, sets `reason`. The next chunk overwrites whatever part of this one was written. */
static bool write_chunk(struct rank_writer *writer, const struct chunk_builder *chunk,
                        off_t room_left, enum loss_reason *reason)
{
    byte_vec *packed = &writer->packed;
    packed->count = 0;
    if (writer->size == 0)
        rank_header_append(packed);
    chunk_pack(chunk, chunk == &writer->definitions ? CHUNK_HOLDS_DEFINITIONS : 0, packed);
    off_t end = writer->size + (off_t)packed->count;
    *reason = end + room_left > writer->limit ? LOSS_SIZE_LIMIT : LOSS_WRITE_FAILED;
    if (*reason == LOSS_SIZE_LIMIT)
        return false;
    errno = ENOSPC; /* what a short write means */
    if (!reserve(writer, end + room_left) || pwrite(writer->file, packed->items, packed->count,
                                                    writer->size) != (ssize_t)packed->count) {
        writer->write_errno = errno;
        return false;
    }
    writer->size = end;
    return true;
}

/* Definitions are kept until they can be written, since later events need them. */
static void flush(struct rank_writer *writer, int64_t now, const struct record *last)
{
    enum loss_reason reason = LOSS_WRITE_FAILED;
    struct chunk_builder *events = &writer->events;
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
    /* With the size at 0, not even the identity has been written. */
    if (events->record_count && writer->size &&
        write_chunk(writer, events, last ? 0 : CLOSING_ROOM, &reason))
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
    if (before > MOST_PENDING_DEFINITIONS) {
        rank_writer_lose(writer, LOSS_WRITE_FAILED, 1);
        return;
    }
    chunk_add(chunk, record);
    if (before < FULL_CHUNK && chunk->raw.count >= FULL_CHUNK)
        rank_writer_flush(writer, record->time);
}

void rank_writer_close(struct rank_writer *writer, const struct record *last)
{
    rank_writer_flush(writer, last->time);
    rank_writer_lose(writer, LOSS_WRITE_FAILED, (int64_t)writer->definitions.record_count);
    chunk_clear(&writer->definitions);
    flush(writer, last->time, last);
    /* Gives back what was reserved. NFS may report a failed write only now. */
    bool trimmed = ftruncate(writer->file, writer->size) == 0;
    if (close(writer->file) != 0 || !trimmed)
        writer->write_errno = errno;
    VEC_FREE(writer->definitions.raw);
    VEC_FREE(writer->events.raw);
    VEC_FREE(writer->packed);
}
