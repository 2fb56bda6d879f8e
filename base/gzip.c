#include "base/gzip.h"

#include <dlfcn.h>
#include <pthread.h>
#include <zlib.h>

#include "base/crc.h"
#include "base/deflate.h"
#include "base/error.h"

#define WITH_GZIP_WRAPPER 16

static uint32_t crc_by_zlib(uint32_t crc, struct text text)
{
    return (uint32_t)crc32_z(crc, (const Bytef *)text.bytes, text.length);
}

#ifdef HAVE_ISAL
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

/* Loaded, not linked, so that the program also starts on a node that lacks it. */
static struct {
    __typeof__(isal_inflate_init) *inflate_init;
    __typeof__(isal_inflate) *inflate;
    __typeof__(crc32_gzip_refl) *crc;
    bool is_loaded;
} isal;

static void load_isal(void)
{
    const char *choice = getenv("DDPTRACE_GZIP");
    void *library = choice && !strcmp(choice, "zlib") ? NULL : dlopen("libisal.so.2", RTLD_NOW);
    isal.is_loaded = library && (isal.inflate_init = dlsym(library, "isal_inflate_init")) &&
                     (isal.inflate = dlsym(library, "isal_inflate")) &&
                     (isal.crc = dlsym(library, "crc32_gzip_refl"));
}

bool gzip_has_isal(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_isal);
    return isal.is_loaded;
}

static uint32_t crc_by_library(uint32_t crc, struct text text)
{
    return gzip_has_isal() ? isal.crc(crc, (const uint8_t *)text.bytes, text.length)
                           : crc_by_zlib(crc, text);
}

/* A member with the usual header is inflated as bare blocks, since our checksum is the faster. */
struct isal_member {
    struct inflate_state state;
    bool has_begun;
    uint32_t crc;
    uint8_t trailer[8];
    size_t trailer_length;
};

static struct isal_member *isal_member_new(void)
{
    return xcalloc(1, sizeof(struct isal_member));
}

/* 0 unless it is all there, and has at most a name. */
static size_t usual_header_length(struct text text)
{
    const size_t fixed = 10;
    const char has_name = 8;
    if (text.length <= fixed || !text_starts(text, "\x1f\x8b\x08") || text.bytes[3] & ~has_name)
        return 0;
    const char *end =
        text.bytes[3] ? memchr(text.bytes + fixed, 0, text.length - fixed) : text.bytes + fixed - 1;
    return end ? (size_t)(end + 1 - text.bytes) : 0;
}

static void begin_member(struct isal_member *member, struct inflate_buffers *buffers)
{
    size_t header = usual_header_length((struct text){buffers->in, buffers->in_end - buffers->in});
    isal.inflate_init(&member->state);
    member->state.crc_flag = header ? ISAL_DEFLATE : ISAL_GZIP;
    member->has_begun = true;
    member->crc = member->trailer_length = 0;
    buffers->in += header;
}

/* ISA-L has read ahead into it. */
static enum inflate_status check_trailer(struct isal_member *member,
                                         struct inflate_buffers *buffers)
{
    struct inflate_state *state = &member->state;
    for (; state->read_in_length >= 8; state->read_in_length -= 8) {
        member->trailer[member->trailer_length++] =
            (uint8_t)(state->read_in >> state->read_in_length % 8);
        state->read_in >>= 8;
    }
    while (member->trailer_length < sizeof member->trailer && buffers->in < buffers->in_end)
        member->trailer[member->trailer_length++] = *buffers->in++;
    if (member->trailer_length < sizeof member->trailer)
        return INFLATE_GOING;
    uint64_t sums = member->crc | (uint64_t)state->total_out << 32;
    return buffers->is_known_sound || load_word(member->trailer) == sums ? INFLATE_ENDED
                                                                         : INFLATE_CORRUPT;
}

static enum inflate_status inflate_by_isal(struct isal_member *member,
                                           struct inflate_buffers *buffers)
{
    struct inflate_state *state = &member->state;
    if (!member->has_begun)
        begin_member(member, buffers);
    if (state->block_state != ISAL_BLOCK_FINISH) {
        state->next_in = (uint8_t *)buffers->in;
        state->avail_in = buffers->in_end - buffers->in;
        state->next_out = (uint8_t *)buffers->out;
        state->avail_out = buffers->out_end - buffers->out;
        if (isal.inflate(state) != ISAL_DECOMP_OK)
            return INFLATE_CORRUPT;
        struct text inflated = {buffers->out, (char *)state->next_out - buffers->out};
        if (state->crc_flag == ISAL_DEFLATE && !buffers->is_known_sound)
            member->crc = crc_by_folding(member->crc, inflated, crc_by_library);
        buffers->in = (char *)state->next_in;
        buffers->out = (char *)state->next_out;
    }
    enum inflate_status status = state->block_state != ISAL_BLOCK_FINISH ? INFLATE_GOING
                                 : state->crc_flag == ISAL_DEFLATE ? check_trailer(member, buffers)
                                                                   : INFLATE_ENDED;
    member->has_begun = status != INFLATE_ENDED;
    return status;
}
#else
bool gzip_has_isal(void)
{
    return false;
}

#define crc_by_library crc_by_zlib
#define isal_member_new() NULL
#define inflate_by_isal(member, buffers) INFLATE_CORRUPT
#endif

struct inflater {
    struct isal_member *isal; /* NULL for zlib */
    z_stream zlib;
};

static void check_started(int zlib_status)
{
    if (zlib_status == Z_MEM_ERROR)
        out_of_memory();
    if (zlib_status != Z_OK) {
        say("cannot start zlib: %s", zError(zlib_status));
        exit(1);
    }
}

struct inflater *inflater_new(bool uses_isal)
{
    struct inflater *inflater = xcalloc(1, sizeof *inflater);
    if (uses_isal)
        inflater->isal = isal_member_new();
    else
        check_started(inflateInit2(&inflater->zlib, MAX_WBITS + WITH_GZIP_WRAPPER));
    return inflater;
}

enum inflate_status inflater_run(struct inflater *inflater, struct inflate_buffers *buffers)
{
    if (inflater->isal)
        return inflate_by_isal(inflater->isal, buffers);
    z_stream *stream = &inflater->zlib;
    stream->next_in = (Bytef *)buffers->in;
    stream->avail_in = buffers->in_end - buffers->in;
    stream->next_out = (Bytef *)buffers->out;
    stream->avail_out = buffers->out_end - buffers->out;
    int status = inflate(stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR)
        out_of_memory();
    buffers->in = (char *)stream->next_in;
    buffers->out = (char *)stream->next_out;
    if (status != Z_STREAM_END)
        return status == Z_OK || status == Z_BUF_ERROR ? INFLATE_GOING : INFLATE_CORRUPT;
    inflateReset(stream);
    return INFLATE_ENDED;
}

void inflater_free(struct inflater *inflater)
{
    if (!inflater)
        return;
    if (!inflater->isal)
        inflateEnd(&inflater->zlib);
    free(inflater->isal);
    free(inflater);
}

void gzip_add_header(byte_vec *out)
{
    /* The magic, deflate, no flags, no date, no hint of the level, Unix. */
    static const char header[] = {0x1f, (char)0x8b, 8, 0, 0, 0, 0, 0, 0, 3};
    bytes_add(out, (struct text){header, sizeof header});
}

struct gzip_sum gzip_add_piece(byte_vec *out, struct text text)
{
    if (text.length == 0)
        return (struct gzip_sum){0};
    deflate_add(out, text);
    return (struct gzip_sum){text.length, crc_by_folding(0, text, crc_by_library)};
}

struct gzip_sum gzip_sum_join(struct gzip_sum first, struct gzip_sum second)
{
    return (struct gzip_sum){first.length + second.length,
                             crc32_combine(first.crc, second.crc, (z_off_t)second.length)};
}

void gzip_add_trailer(byte_vec *out, struct gzip_sum sum)
{
    static const char empty_last_block[] = {3, 0};
    const uint32_t words[] = {htole32(sum.crc), htole32((uint32_t)sum.length)};
    bytes_add(out, (struct text){empty_last_block, sizeof empty_last_block});
    bytes_add(out, (struct text){(const char *)words, sizeof words});
}
