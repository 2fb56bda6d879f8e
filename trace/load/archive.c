#include "trace/load/archive.h"

#include <locale.h>
#include <pthread.h>

#include "base/libarchive.h"
#include "base/numbers.h"

#define WINDOW (64 << 10)
#define TAR_BLOCK 512
#define TAR_MAGIC_OFFSET 257
#define READ_PIECE (16 << 10)

bool archive_is_found_in(const char *path)
{
    struct input input;
    struct error ignored;
    if (!input_open(&input, path, INPUT_HEAD_SIZE, &ignored))
        return false;
    struct text head = input_head(&input);
    bool is_archive = text_starts(head, "PK\3\4") || text_starts(head, "PK\5\6") ||
                      (head.length > TAR_MAGIC_OFFSET && head.bytes[TAR_MAGIC_OFFSET - 1] == 0 &&
                       text_starts(text_after(head, TAR_MAGIC_OFFSET), "ustar"));
    input_close(&input);
    return is_archive;
}

static la_ssize_t supply(struct archive *archive, void *context, const void **bytes)
{
    struct archive_walk *walk = context;
    struct input *input = &walk->input;
    (void)archive;
    input_refill(input);
    la_ssize_t count = input->end - input->at;
    *bytes = input->at;
    input->at = input->end;
    walk->position += count;
    walk->is_stopped |= !walk->may_go_on(walk->context, (size_t)count);
    return walk->is_stopped ? ARCHIVE_FATAL : count;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
    struct archive_walk *walk = context;
    int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? walk->position : walk->size;
    (void)archive;
    if (offset < -base || offset > walk->size - base)
        return ARCHIVE_FATAL;
    input_jump(&walk->input, walk->position = base + offset);
    return walk->position;
}

static la_int64_t skip(struct archive *archive, void *context, la_int64_t count)
{
    struct archive_walk *walk = context;
    count = max64(min64(count, walk->size - walk->position), 0);
    return seek(archive, walk, count, SEEK_CUR) < 0 ? 0 : count;
}

/* Keeps the first, and the file's own fault before what libarchive makes of it. */
static void note_damage(struct archive_walk *walk, const char *what)
{
    if (!walk->damage.text[0] && !walk->is_stopped)
        error_set(&walk->damage, "%s", walk->input.fault[0] ? walk->input.fault : what);
}

static void note_failure(struct archive_walk *walk, struct error *error)
{
    const char *problem = libarchive_problem(walk->archive);
    if (archive_walk_is_cut(walk))
        error_set(error, "the archive is cut short");
    else
        error_set(error, "the archive is damaged (%.*s)", (int)strcspn(problem, "\n"), problem);
    note_damage(walk, error->text);
}

bool archive_walk_open(struct archive_walk *walk, const char *path, struct error *error)
{
    struct error problem;
    if (!input_open(&walk->input, path, WINDOW, error))
        return false;
    struct archive *archive = walk->archive = libarchive_new_reader(&problem);
    if (!archive) {
        input_close(&walk->input);
        return FAIL(error, "%s: %s", path, problem.text);
    }
    walk->size = input_size(&walk->input);
    libarchive.read_support_format_tar(archive);
    libarchive.read_support_format_zip(archive);
    /* That also reads a packed one to its end, where its checksum is. */
    libarchive.read_set_options(archive, "tar:read_concatenated_archives,!zip:mac-ext");
    if (walk->size >= 0)
        libarchive.read_set_seek_callback(archive, seek);
    if (libarchive.read_open2(archive, walk, NULL, supply, walk->size >= 0 ? skip : NULL, NULL) !=
        ARCHIVE_OK) {
        note_damage(walk, "this is no tar or zip archive, or its start is lost");
        walk->is_stopped = true;
    }
    return true;
}

static locale_t utf8;

static void load_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", 0);
    utf8 = utf8 ? utf8 : newlocale(LC_CTYPE_MASK, "en_US.UTF-8", 0); /* as on CentOS 7 */
}

/* libarchive gives names in the thread's encoding, and none that it cannot give so. */
static int read_header(struct archive_walk *walk, struct archive_entry **entry, const char **name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_utf8);
    locale_t own = uselocale(utf8);
    int status = libarchive.read_next_header(walk->archive, entry);
    *name =
        status == ARCHIVE_OK || status == ARCHIVE_WARN ? libarchive.entry_pathname(*entry) : NULL;
    uselocale(own);
    return status;
}

static void check_end(struct archive_walk *walk)
{
    struct archive *archive = walk->archive;
    bool is_tar = (libarchive.format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
    int64_t tail = libarchive.filter_bytes(archive, 0) - libarchive.read_header_position(archive);
    if (walk->input.broken_members)
        note_damage(walk, "the gzip data is corrupt");
    if (walk->input.fault[0] || (is_tar && tail < TAR_BLOCK))
        note_damage(walk, "the archive is cut short");
}

bool archive_walk_next(struct archive_walk *walk, struct archive_member *member)
{
    while (!walk->is_stopped) {
        struct archive_entry *entry;
        struct error error;
        const char *name;
        int status = read_header(walk, &entry, &name);
        if (status == ARCHIVE_EOF) {
            check_end(walk);
        } else if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
            note_failure(walk, &error);
        } else if (!name) {
            note_damage(walk, "a name in it cannot be read");
        } else if (!libarchive.entry_hardlink(entry)) {
            mode_t type = libarchive.entry_filetype(entry);
            *member = (struct archive_member){name, type == AE_IFLNK,
                                              libarchive.entry_is_encrypted(entry)};
            if (type == AE_IFREG || type == AE_IFLNK)
                return true;
        }
        walk->is_stopped |= status == ARCHIVE_EOF || status == ARCHIVE_FATAL;
    }
    return false;
}

bool archive_walk_read(struct archive_walk *walk, byte_vec *bytes, size_t size, struct error *error)
{
    VEC_RESERVE(*bytes, size);
    /* In small pieces, since a read that fails does not say how much it wrote. */
    for (la_ssize_t got = 1; got && bytes->count < size; bytes->count += (size_t)got) {
        got = libarchive.read_data(walk->archive, bytes->items + bytes->count,
                                   min64((int64_t)(size - bytes->count), READ_PIECE));
        if (got < 0) {
            note_failure(walk, error);
            walk->is_stopped |= got == ARCHIVE_FATAL && archive_walk_is_cut(walk);
            return false;
        }
    }
    return true;
}

bool archive_walk_is_cut(const struct archive_walk *walk)
{
    return walk->input.exhausted && !walk->input.is_corrupt;
}

void archive_walk_close(struct archive_walk *walk)
{
    libarchive.read_free(walk->archive);
    input_close(&walk->input);
}
