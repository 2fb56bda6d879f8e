/* zlib reads again whatever ISA-L refuses, so only here would a needless refusal show. */
#include "base/gzip.h"
#include "tests/unit/unit.h"

static byte_vec member_of(struct text text, const char *name)
{
    byte_vec member = {0};
    gzip_add_header(&member);
    if (name) {
        member.items[3] = 8;
        bytes_add(&member, (struct text){name, strlen(name) + 1});
    }
    gzip_add_trailer(&member, gzip_add_piece(&member, text));
    return member;
}

/* Gives it all but the last `held` bytes at first. */
static enum inflate_status inflate_member(struct inflater *inflater, const byte_vec *member,
                                          size_t held, struct text expected)
{
    char *out = xmalloc(expected.length + 1);
    struct inflate_buffers buffers = {member->items, member->items + member->count - held, out,
                                      .out_end = out + expected.length + 1};
    enum inflate_status status = inflater_run(inflater, &buffers);
    buffers.in_end += held;
    if (held && status == INFLATE_GOING)
        status = inflater_run(inflater, &buffers);
    assert_true(text_equals((struct text){out, buffers.out - out}, expected));
    assert_true(status != INFLATE_ENDED || buffers.in == buffers.in_end);
    free(out);
    return status;
}

TEST(a_trailer_is_checked_wherever_the_input_breaks)
{
    byte_vec text = {0};
    for (size_t i = 0; i < 30000; i++)
        VEC_PUSH(text, (char)('a' + hash_mix(hash_mix(i / 3, 0), 1) % 7));
    for (size_t held = 0; held < 24; held++) {
        struct inflater *inflater = inflater_new(gzip_has_isal());
        byte_vec member = member_of(text_in(&text), held % 2 ? "trace.json" : NULL);
        for (int again = 0; again < 2; again++)
            assert_int_equal(inflate_member(inflater, &member, held, text_in(&text)),
                             INFLATE_ENDED);
        member.items[member.count - 1 - held % 8] ^= 1;
        assert_int_equal(inflate_member(inflater, &member, held, text_in(&text)), INFLATE_CORRUPT);
        VEC_FREE(member);
        inflater_free(inflater);
    }
    VEC_FREE(text);
}

RUN_TESTS(cmocka_unit_test(a_trailer_is_checked_wherever_the_input_breaks))
