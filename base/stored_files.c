#include "base/stored_files.h"

#include <pthread.h>
#include <unistd.h>

#include "base/names.h"
#include "base/numbers.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct names paths;
static VEC(struct stored_file *) files; /* by path */

struct stored_file *stored_files_add(const char *path)
{
    pthread_mutex_lock(&lock);
    size_t index = names_intern(&paths, text_of(path));
    if (index == files.count)
        VEC_PUSH(files, xcalloc(1, sizeof(struct stored_file)));
    struct stored_file *file = files.items[index];
    pthread_mutex_unlock(&lock);
    return file;
}

const struct stored_file *stored_files_find(const char *path)
{
    pthread_mutex_lock(&lock);
    size_t index = names_find(&paths, text_of(path));
    const struct stored_file *file = index == NO_SUCH_NAME ? NULL : files.items[index];
    pthread_mutex_unlock(&lock);
    return file;
}

ssize_t stored_file_read(const struct stored_file *file, char *bytes, size_t count, int64_t offset)
{
    if (offset >= file->size)
        return 0;
    int64_t within = offset % STORED_BLOCK;
    int64_t length = min64(min64((int64_t)count, STORED_BLOCK - within), file->size - offset);
    return pread(file->descriptor, bytes, length,
                 file->blocks.items[offset / STORED_BLOCK] + within);
}

void stored_files_free(void)
{
    VEC_EACH (file, files) {
        VEC_FREE((*file)->blocks);
        free((*file)->fault);
        free(*file);
    }
    VEC_FREE(files);
    names_free(&paths);
}
