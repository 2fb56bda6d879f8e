#include "trace/ddpt/chunk_file.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "trace/event.h"

#define READ_AHEAD (64 << 10)

bool chunk_file_open(struct chunk_file *file, const char *path)
{
    /* Not blocking, in case it is a pipe. */
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0)
        return false;
    int problem = fstat(file->descriptor, &file->status) != 0 ? errno
                  : !S_ISREG(file->status.st_mode)            ? EINVAL
                                                              : 0;
    if (problem) {
        close(file->descriptor);
        errno = problem;
        return false;
    }
    file->read_ahead = READ_AHEAD;
    file->window = file->cursor.raw = (octet_vec){0};
    file->window_start = 0;
    return true;
}

void chunk_file_close(struct chunk_file *file)
{
    close(file->descriptor);
    VEC_FREE(file->window);
    VEC_FREE(file->cursor.raw);
}

const unsigned char *chunk_file_bytes(struct chunk_file *file, off_t offset, size_t count)
{
    octet_vec *window = &file->window;
    off_t held = file->window_start + (off_t)window->count - offset;
    if (offset >= file->window_start && held >= (off_t)count)
        return window->items + (offset - file->window_start);
    if (offset < 0 || (off_t)count > file->status.st_size - offset)
        return NULL;
    held = offset >= file->window_start ? max64(held, 0) : 0;
    if (held)
        memmove(window->items, window->items + (offset - file->window_start), (size_t)held);
    file->window_start = offset;
    window->count = (size_t)held;
    size_t wanted =
        (size_t)min64((int64_t)(count + file->read_ahead), file->status.st_size - offset);
    VEC_RESERVE(*window, wanted);
    while (window->count < count) {
        ssize_t got = pread(file->descriptor, window->items + window->count, wanted - window->count,
                            offset + (off_t)window->count);
        if (got == 0 || (got < 0 && errno != EINTR))
            return NULL;
        window->count += (size_t)max64(got, 0);
    }
    return window->items;
}

bool chunk_file_peek(struct chunk_file *file, off_t offset, struct chunk_place *place)
{
    const unsigned char *header = chunk_file_bytes(file, offset, CHUNK_HEADER_SIZE);
    off_t size = header ? (off_t)chunk_size(header) : 0;
    if (!size || size > file->status.st_size - offset)
        return false;
    uint32_t flags;
    memcpy(&flags, header + CHUNK_FLAGS, sizeof flags);
    *place = (struct chunk_place){offset, offset + size, le32toh(flags)};
    return true;
}

bool chunk_file_unpack(struct chunk_file *file, off_t offset, struct chunk_place *place)
{
    const unsigned char *chunk = chunk_file_peek(file, offset, place)
                                     ? chunk_file_bytes(file, offset, (size_t)(place->end - offset))
                                     : NULL;
    return chunk && chunk_unpack(&file->cursor, chunk);
}

bool chunk_file_find(struct chunk_file *file, off_t from, off_t until, struct chunk_place *place)
{
    for (off_t at = from; at < until && chunk_file_bytes(file, at, CHUNK_HEADER_SIZE); at++)
        if (chunk_file_unpack(file, at, place))
            return true;
    return false;
}

bool chunk_file_next(struct chunk_file *file, struct record *record)
{
    if (!chunk_next(&file->cursor, record))
        return false;
    file->cursor.malformed = record->time < 0 || record->time > MAX_TIME;
    return !file->cursor.malformed;
}
