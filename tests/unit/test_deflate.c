#include <stdio.h>
#include <zlib.h>

#include "base/deflate.h"
#include "base/huffman.h"
#include "tests/unit/unit.h"

/* Has zlib inflate it again, and returns its deflated size. Frees the text. */
static size_t round_trip(byte_vec *text)
{
    /* Of exactly that size, so that a sanitizer sees any read beyond it. */
    char *exact = xmalloc(text->count), *back = xmalloc(text->count + 1);
    byte_vec deflated = {0};
    if (text->count)
        memcpy(exact, text->items, text->count);
    deflate_add(&deflated, (struct text){exact, text->count});
    bytes_add(&deflated, (struct text){"\3", 2}); /* an empty last block */
    z_stream stream = {.next_in = (Bytef *)deflated.items,
                       .avail_in = deflated.count,
                       .next_out = (Bytef *)back,
                       .avail_out = text->count + 1};
    assert_int_equal(inflateInit2(&stream, -MAX_WBITS), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    assert_int_equal(stream.avail_in, 0);
    assert_true(text_equals((struct text){back, stream.total_out}, text_in(text)));
    inflateEnd(&stream);
    free(exact);
    free(back);
    free(deflated.items);
    VEC_FREE(*text);
    return stream.total_in;
}

static uint64_t draw(uint64_t below)
{
    static uint64_t draws;
    return hash_mix(hash_mix(++draws, 0), 1) % below;
}

/* Noise, and copies of any length from any distance, some just out of reach. */
static byte_vec patchwork(size_t length, size_t alphabet)
{
    byte_vec text = {0};
    while (text.count < length) {
        size_t distance = draw(4) ? 1 + draw(1 << draw(18)) : 32767 + draw(3);
        for (size_t parts = 1 + draw(4); parts--;) {
            for (size_t noise = draw(12); noise--;)
                VEC_PUSH(text, (char)draw(alphabet));
            for (size_t copied = draw(1 << draw(11)); distance <= text.count && copied--;)
                VEC_PUSH(text, text.items[text.count - distance]);
        }
    }
    text.count = length;
    return text;
}

TEST(every_short_length_comes_back)
{
    for (size_t length = 0; length < 900; length++) {
        byte_vec text = patchwork(length, length % 3 ? 256 : 1);
        round_trip(&text);
    }
}

TEST(long_texts_come_back)
{
    for (size_t alphabet = 1; alphabet <= 256; alphabet *= 4) {
        byte_vec text = patchwork(1000000 + alphabet, alphabet);
        assert_in_range(round_trip(&text), 1, 200000);
    }
}

TEST(noise_hardly_grows)
{
    byte_vec text = {0};
    while (text.count < 200000)
        VEC_PUSH(text, (char)draw(256));
    assert_in_range(round_trip(&text), 200000, 204000);
}

TEST(lines_that_differ_in_numbers_shrink)
{
    byte_vec text = {0};
    for (int i = 0; i < 5000; i++) {
        char line[128];
        snprintf(line, sizeof line,
                 "{\"ph\":\"X\",\"name\":\"op%d\",\"ts\":%d,\"args\":{\"id\":%d}},\n", (int)draw(9),
                 100 * i + (int)draw(100), i);
        bytes_add(&text, text_of(line));
    }
    size_t length = text.count;
    assert_in_range(round_trip(&text), 1, length / 5);
}

TEST(skewed_counts_get_a_complete_code_of_15_bits)
{
    uint32_t counts[30], space = 0;
    struct huffman_code codes[COUNT_OF(counts)];
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        counts[i] = 1U << i;
    huffman_make(codes, counts, COUNT_OF(counts));
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        assert_in_range(codes[i].length, 1, 15);
        space += 1U << (15 - codes[i].length);
    }
    assert_int_equal(space, 1 << 15);
}

RUN_TESTS(cmocka_unit_test(every_short_length_comes_back), cmocka_unit_test(long_texts_come_back),
          cmocka_unit_test(noise_hardly_grows),
          cmocka_unit_test(lines_that_differ_in_numbers_shrink),
          cmocka_unit_test(skewed_counts_get_a_complete_code_of_15_bits))
