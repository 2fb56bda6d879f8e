#include "base/gzip.h"

#include <dlfcn.h>
#include <pthread.h>
#include <zlib.h>

#include "base/deflate.h"
#include "base/error.h"

#define WITH_GZIP_WRAPPER 16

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

static struct inflate_state *restart_isal(struct inflate_state *state)
{
    state = state ? state : xmalloc(sizeof *state);
    isal.inflate_init(state);
    state->crc_flag = ISAL_GZIP;
    return state;
}

static enum inflate_status inflate_by_isal(struct inflate_state *state,
                                           struct inflate_buffers *buffers)
{
    state->next_in = (uint8_t *)buffers->in;
    state->avail_in = buffers->in_end - buffers->in;
    state->next_out = (uint8_t *)buffers->out;
    state->avail_out = buffers->out_end - buffers->out;
    if (isal.inflate(state) != ISAL_DECOMP_OK)
        return INFLATE_CORRUPT;
    buffers->in = (char *)state->next_in;
    buffers->out = (char *)state->next_out;
    if (state->block_state != ISAL_BLOCK_FINISH)
        return INFLATE_GOING;
    restart_isal(state);
    return INFLATE_ENDED;
}

#define crc_by_isal(text) isal.crc(0, (const uint8_t *)(text).bytes, (text).length)
#else
bool gzip_has_isal(void)
{
    return false;
}

#define restart_isal(state) NULL
#define inflate_by_isal(state, buffers) INFLATE_CORRUPT
#define crc_by_isal(text) 0
#endif

struct inflater {
    struct inflate_state *isal; /* NULL for zlib */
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
        inflater->isal = restart_isal(NULL);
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
    return (struct gzip_sum){text.length, gzip_has_isal()
                                              ? crc_by_isal(text)
                                              : crc32_z(0, (const Bytef *)text.bytes, text.length)};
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
