#include "base/packing.h"

#include "base/libarchive.h"

static const struct packing {
    const char *name, *magic;
    int (**enable)(struct archive *);
} packings[] = {
    {"zstd", "\x28\xb5\x2f\xfd", &libarchive.read_support_filter_zstd},
    {"zstd", "\x50\x2a\x4d\x18", &libarchive.read_support_filter_zstd}, /* as pzstd starts */
    {"xz", "\3757zXZ", &libarchive.read_support_filter_xz},
    {"bzip2", "BZh", &libarchive.read_support_filter_bzip2},
};

struct unpacker {
    const struct packing *packing;
    struct archive *archive; /* NULL before the first read */
    struct packed_source source;
    bool is_starved, has_ended;
};

static const struct packing *packing_of(struct text head)
{
    for (size_t i = 0; i < COUNT_OF(packings); i++)
        if (text_starts(head, packings[i].magic))
            return &packings[i];
    return NULL;
}

bool packing_is_known(struct text head)
{
    return packing_of(head) != NULL;
}

struct unpacker *unpacker_new(struct text head)
{
    struct unpacker *unpacker = xcalloc(1, sizeof *unpacker);
    unpacker->packing = packing_of(head);
    return unpacker;
}

static la_ssize_t supply(struct archive *archive, void *context, const void **bytes)
{
    struct unpacker *unpacker = context;
    struct text next = unpacker->source.next(unpacker->source.context);
    (void)archive;
    unpacker->is_starved = next.length == 0;
    *bytes = next.bytes;
    return (la_ssize_t)next.length;
}

static enum unpack_status fail(struct unpacker *unpacker, struct error *error)
{
    unpacker->has_ended = true;
    if (unpacker->is_starved) {
        error_set(error, "the %s data is cut short", unpacker->packing->name);
        return UNPACK_STOPPED;
    }
    error_set(error, "the %s data is corrupt (%s)", unpacker->packing->name,
              libarchive_problem(unpacker->archive));
    return UNPACK_CORRUPT;
}

static enum unpack_status begin(struct unpacker *unpacker, struct error *error)
{
    struct archive *archive = unpacker->archive = libarchive_new_reader(error);
    struct archive_entry *entry;
    unpacker->has_ended = true;
    if (!archive)
        return UNPACK_STOPPED;
    (*unpacker->packing->enable)(archive);
    libarchive.read_support_format_raw(archive);
    libarchive.read_support_format_empty(archive);
    if (libarchive.read_open2(archive, unpacker, NULL, supply, NULL, NULL) != ARCHIVE_OK)
        return fail(unpacker, error);
    /* No limit of ours sees what passes between two layers. The file itself counts as one. */
    if (libarchive.filter_count(archive) > 2) {
        error_set(error, "it is packed with %s more than once", unpacker->packing->name);
        return UNPACK_STOPPED;
    }
    int status = libarchive.read_next_header(archive, &entry);
    unpacker->has_ended = status == ARCHIVE_EOF;
    return status < ARCHIVE_OK ? fail(unpacker, error) : UNPACK_FINE;
}

enum unpack_status unpacker_read(struct unpacker *unpacker, struct packed_source source,
                                 char *bytes, size_t *count, struct error *error)
{
    size_t wanted = *count;
    unpacker->source = source;
    enum unpack_status status =
        unpacker->archive || unpacker->has_ended ? UNPACK_FINE : begin(unpacker, error);
    /* In small pieces, since a read that fails does not say how much it wrote. */
    const size_t piece = 16 << 10;
    for (*count = 0; *count < wanted && !unpacker->has_ended;) {
        size_t left = wanted - *count;
        la_ssize_t got =
            libarchive.read_data(unpacker->archive, bytes + *count, left < piece ? left : piece);
        if (got < 0)
            return fail(unpacker, error);
        unpacker->has_ended = got == 0;
        *count += (size_t)got;
    }
    return status;
}

void unpacker_free(struct unpacker *unpacker)
{
    if (unpacker && unpacker->archive)
        libarchive.read_free(unpacker->archive);
    free(unpacker);
}
