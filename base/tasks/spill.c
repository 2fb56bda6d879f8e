#include "base/tasks/spill.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"

#define PAGE 4096

static const char *folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && chosen[0] ? chosen : "/tmp";
}

static void create(struct spill *spill)
{
    struct statvfs disk;
    char *path = xformat("%s/ddptrace-XXXXXX", folder());
    signal(SIGXFSZ, SIG_IGN); /* so that a file-size limit is a write error */
    spill->is_tried = true;
    spill->descriptor = mkostemp(path, O_CLOEXEC);
    if (spill->descriptor >= 0 && unlink(path) == 0 && fstatvfs(spill->descriptor, &disk) == 0)
        spill->free_space = (int64_t)(disk.f_bavail / 2 * disk.f_frsize);
    free(path);
}

/* Only whole pages can be given back. */
static int64_t space_for(size_t length)
{
    return (int64_t)((length + PAGE - 1) / PAGE * PAGE);
}

int64_t spill_put(struct spill *spill, struct text bytes)
{
    int64_t space = space_for(bytes.length), offset = -1;
    pthread_mutex_lock(&spill->lock);
    if (!spill->is_tried)
        create(spill);
    if (space < spill->free_space) {
        offset = spill->end;
        spill->end += space;
        spill->free_space -= space;
    }
    pthread_mutex_unlock(&spill->lock);
    return offset >= 0 && pwrite(spill->descriptor, bytes.bytes, bytes.length, offset) ==
                              (ssize_t)bytes.length
               ? offset
               : -1;
}

void spill_read(const struct spill *spill, int64_t offset, size_t length, char *bytes)
{
    errno = EIO;
    if (pread(spill->descriptor, bytes, length, offset) != (ssize_t)length) {
        say("cannot read back a temporary file in %s: %s", folder(), strerror(errno));
        exit(1);
    }
}

void spill_drop(struct spill *spill, int64_t offset, size_t length)
{
    if (fallocate(spill->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                  space_for(length)) == 0) {
        pthread_mutex_lock(&spill->lock);
        spill->free_space += space_for(length);
        pthread_mutex_unlock(&spill->lock);
    }
}

byte_vec spill_take(struct spill *spill, int64_t offset, size_t length)
{
    byte_vec bytes = {xmalloc(length), length, length};
    spill_read(spill, offset, length, bytes.items);
    spill_drop(spill, offset, length);
    return bytes;
}

void spill_close(struct spill *spill)
{
    if (spill->descriptor >= 0)
        close(spill->descriptor);
}
