#include <zlib.h>

#include "base/crc.h"
#include "tests/unit/unit.h"

static size_t summed;

static uint32_t by_zlib(uint32_t crc, struct text text)
{
    summed += text.length;
    return (uint32_t)crc32_z(crc, (const Bytef *)text.bytes, text.length);
}

TEST(it_is_zlibs_at_any_length_and_after_any_text)
{
    uint32_t crc = 0;
    for (size_t rounds = 0; rounds < 12; rounds++) {
        for (size_t length = 9600 * rounds - (rounds > 0); length < 9600 * rounds + 9000;
             length += 1 + length % 9600 * 7) {
            char *bytes = xmalloc(length);
            for (size_t i = 0; i < length; i++)
                bytes[i] = (char)hash_mix(hash_mix(i, length), 1);
            uint32_t expected = by_zlib(crc, (struct text){bytes, length});
            summed = 0;
            crc = crc_by_folding(crc, (struct text){bytes, length}, by_zlib);
            assert_int_equal(crc, expected);
            assert_in_range(summed, 0, 20000);
            free(bytes);
        }
    }
}

RUN_TESTS(cmocka_unit_test(it_is_zlibs_at_any_length_and_after_any_text))
