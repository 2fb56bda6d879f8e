/* The body of a json_indexer, included once for each instruction set. It first makes a bit for each
 * byte and kind of character. Then each 64-bit lane of a vector works on one block of those bits.
 *
 * The includer defines:
 *   KERNEL(name)      that name, made its own
 *   TARGET            the attributes that allow its instructions
 *   KERNEL(bytes), KERNEL(lanes)   its vectors, of WIDTH bytes
 *   KERNEL(store_bits)(word, parts)  stores a bit for each of 64 bytes that are 0 or -1
 *   KERNEL(previous)(now, before)    gives each lane the one before it, the first from `before`
 *   KERNEL(any)(lanes)               whether any bit is set
 * With HAS_OWN_CLASSIFY, it defines KERNEL(classify) in place of the bytes and store_bits. */

#define PARTS (64 / WIDTH)
#define LANES (WIDTH / 8)
#define lanes KERNEL(lanes)
#define STEP TARGET ALWAYS_INLINE

/* Notes the bytes `c` of the block that meet the condition. */
#define NOTE(kind, condition)                                                                      \
    do {                                                                                           \
        KERNEL(bytes) met[PARTS];                                                                  \
        _Pragma("GCC unroll 4") for (int part = 0; part < PARTS; part++)                           \
        {                                                                                          \
            KERNEL(bytes) c = parts[part];                                                         \
            met[part] = (condition);                                                               \
        }                                                                                          \
        KERNEL(store_bits)(&batch->bits[kind][number], met);                                       \
    } while (0)

#ifndef HAS_OWN_CLASSIFY
STEP void KERNEL(classify)(struct block_batch *batch, size_t number, const char *block)
{
    KERNEL(bytes) parts[PARTS];
    _Pragma("GCC unroll 4") for (int part = 0; part < PARTS; part++)
        memcpy(&parts[part], block + part * WIDTH, WIDTH);
    NOTE(QUOTE, c == '"');
    NOTE(SPACE, (c == ' ') | (c == '\n') | (c == '\r') | (c == '\t'));
    NOTE(UNUSUAL, (c < ' ') | (c == '\\'));
    NOTE(OPENER, (c | 0x20) == '{');
    NOTE(CLOSER, (c | 0x20) == '}');
    NOTE(COLON_OR_COMMA, (c == ':') | (c == ','));
    NOTE(MINUS_OR_POINT, (c == '-') | (c == '.'));
    NOTE(DIGIT, (c > '/') & ~(c > '9'));
    NOTE(FIRST_OF_KIND, (c > ']') | (c == ':') | (c == '-') | (c == '0'));
}
#endif

/* Each of the next functions keeps in `carry` what the next vector needs. */

STEP lanes KERNEL(top_bits_before)(lanes bits, lanes *carry)
{
    lanes before = KERNEL(previous)(bits, *carry) >> 63;
    *carry = bits;
    return before;
}

STEP lanes KERNEL(shifted)(lanes bits, lanes *carry)
{
    return bits << 1 | KERNEL(top_bits_before)(bits, carry);
}

STEP lanes KERNEL(load)(const uint64_t *words)
{
    lanes bits;
    memcpy(&bits, words, sizeof bits);
    return bits;
}

/* Each bit tells whether an odd number of toggles lie up to it. */
STEP lanes KERNEL(toggled)(lanes bits, lanes *carry)
{
    const lanes none = {0};
    _Pragma("GCC unroll 6") for (int shift = 1; shift < 64; shift *= 2) bits ^= bits << shift;
    lanes own = -(bits >> 63), so_far = own;
    _Pragma("GCC unroll 3") for (int reach = 1; reach < LANES; reach *= 2)
    {
        lanes moved = so_far;
        _Pragma("GCC unroll 4") for (int lane = 0; lane < reach; lane++) moved =
            KERNEL(previous)(moved, none);
        so_far ^= moved;
    }
    lanes earlier = so_far ^ own ^ *carry;
    *carry ^= so_far[LANES - 1];
    return bits ^ earlier;
}

/* Moves each bit that starts a run to the end of that run, by the carry of an addition. A run that
 * covers a whole block would pass that on twice, and counts as a fault. */
STEP lanes KERNEL(past)(lanes bits, lanes runs, lanes *carry, lanes *faults)
{
    lanes sum = bits + runs;
    lanes whole = sum + KERNEL(top_bits_before)(runs & ~sum, carry);
    *faults |= (sum & ~whole) >> 63;
    return whole & ~runs;
}

#define SHIFTED(bits, carry) KERNEL(shifted)(bits, &carries[carry])
#define TOGGLED(bits, carry) KERNEL(toggled)(bits, &carries[carry])
#define PAST(bits, runs, carry) KERNEL(past)(bits, runs, &carries[carry], &faults)

STEP void KERNEL(store)(uint64_t *words, lanes bits)
{
    memcpy(words, &bits, sizeof bits);
}

#define IS(kind) KERNEL(load)(&batch->bits[kind][number])
#define FOR_EACH_VECTOR for (size_t number = 0; number < blocks; number += LANES)

/* Each loop needs the one before, and is kept apart so that its own iterations can overlap. */
STEP void KERNEL(find_extents)(struct block_batch *batch, size_t blocks, lanes *carries)
{
    FOR_EACH_VECTOR
        KERNEL(store)(&batch->bits[STRING][number], TOGGLED(IS(QUOTE), IN_STRING));
    FOR_EACH_VECTOR {
        lanes brackets = (IS(OPENER) | IS(CLOSER)) & ~(IS(FIRST_OF_KIND) | IS(STRING));
        KERNEL(store)(&batch->bits[ONES][number], TOGGLED(brackets, DEPTH_ONES));
    }
    FOR_EACH_VECTOR {
        lanes wraps = ((IS(OPENER) & ~IS(ONES)) | (IS(CLOSER) & IS(ONES))) &
                      ~(IS(FIRST_OF_KIND) | IS(STRING));
        KERNEL(store)(&batch->bits[TWOS][number], TOGGLED(wraps, DEPTH_TWOS));
    }
}

/* Checks all but whether braces balance and stand where a value may, which the index's reader sees
 * to. Each fault shows before its object is over. Returns whether there are any, or letters. */
STEP bool KERNEL(check)(struct json_index *index, size_t first, struct block_batch *batch,
                        size_t number, lanes *carries)
{
    lanes string = IS(STRING), outside = ~(string | IS(QUOTE));
    lanes space = IS(SPACE) & outside, separator = IS(COLON_OR_COMMA) & outside;
    lanes opener = IS(OPENER) & outside, closer = IS(CLOSER) & outside;
    lanes brace = (opener | closer) & IS(FIRST_OF_KIND), colon = separator & IS(FIRST_OF_KIND);
    lanes faults = IS(UNUSUAL) & string;

    lanes deeper = opener & ~brace, shallower = closer & ~brace;
    lanes array = IS(ONES) | IS(TWOS) | shallower;
    faults |= (deeper & ~array) | (shallower & IS(ONES) & IS(TWOS)) | (brace & array);

    /* A word is a number, true, false or null. */
    lanes word = outside & ~(space | opener | closer | separator);
    lanes after_word = SHIFTED(word, WORD), digit = IS(DIGIT) & outside;
    lanes sign = IS(MINUS_OR_POINT) & outside, after_sign = SHIFTED(sign, SIGN);
    lanes point = sign & ~IS(FIRST_OF_KIND), after_point = SHIFTED(point, POINT);
    lanes first_digit = digit & (~after_word | (after_sign & ~after_point));
    faults |= ((sign & after_word) ^ point) | (after_sign & ~digit);
    faults |= PAST(after_point, digit, FRACTION) & point;
    faults |= SHIFTED(first_digit & IS(FIRST_OF_KIND), ZERO) & digit;

    /* Values and separators take turns, and in an object so do keys and values. */
    lanes ends = SHIFTED((IS(QUOTE) & ~string) | closer, VALUE) | (after_word & ~word);
    faults |= separator ^ (PAST(ends, space, SPACE_AFTER_VALUE) & ~closer);
    faults |= PAST(SHIFTED(separator, SEPARATOR), space, SPACE_AFTER_SEPARATOR) & closer;
    lanes member = SHIFTED((opener | separator) & ~colon & ~array, MEMBER);
    lanes keys = PAST(member, space, SPACE_BEFORE_KEY) & ~brace;
    faults |= keys & ~IS(QUOTE);
    faults |= colon ^ SHIFTED(PAST(keys, string, KEY), KEY_END);

    KERNEL(store)(index->marks + first + number, colon | brace);
    KERNEL(store)(index->braces + first + number, brace);
    KERNEL(store)(index->ends + first + number, ends & ~array);
    KERNEL(store)(index->keys + first + number, keys);
    KERNEL(store)(index->spaces + first + number, space);
    KERNEL(store)(batch->faults + number, faults);
    KERNEL(store)(batch->letters + number, word & ~(digit | sign));
    return KERNEL(any)(faults | (word & ~(digit | sign)));
}

TARGET static void KERNEL(index)(struct json_index *index, struct text text)
{
    lanes carries[CARRY_COUNT] = {0};
    struct block_batch batch;
    size_t length = text.length < 64 * JSON_INDEX_BLOCKS ? text.length : 64 * JSON_INDEX_BLOCKS;
    index->text = text.bytes;
    for (size_t first = 0; 64 * first < length; first += BATCH_BLOCKS) {
        bool needs_check = false;
        size_t blocks = (length + 63) / 64 - first;
        blocks = blocks < BATCH_BLOCKS ? blocks : BATCH_BLOCKS;
        for (int kind = QUOTE; kind <= FIRST_OF_KIND; kind++)
            KERNEL(store)(&batch.bits[kind][(blocks - 1) / LANES * LANES], (lanes){0});
        for (size_t number = 0; number < blocks; number++)
            KERNEL(classify)(&batch, number, text.bytes + 64 * (first + number));
        KERNEL(find_extents)(&batch, blocks, carries);
        FOR_EACH_VECTOR
            needs_check |= KERNEL(check)(index, first, &batch, number, carries);
        if (needs_check)
            length = first_fault(&batch, text.bytes, 64 * first, length);
    }
    close_index(index, length);
}

#undef FOR_EACH_VECTOR
#undef IS
#undef PAST
#undef TOGGLED
#undef SHIFTED
#undef NOTE
#undef STEP
#undef lanes
#undef LANES
#undef PARTS
#undef KERNEL
#undef TARGET
#undef WIDTH
#undef HAS_OWN_CLASSIFY
