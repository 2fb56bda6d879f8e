/* The part of Python's pickle format that holds plain data. CPython's Lib/pickletools.py defines
 * the opcodes. */
#include "trace/flight/values.h"

enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

/* GLOBAL, STACK_GLOBAL, INST, OBJ, REDUCE, BUILD, NEWOBJ, NEWOBJ_EX, EXT1 to EXT4 and the two
 * PERSIDs. */
#define OPCODES_OF_OBJECTS "c\x93ioRb\x81\x92\x82\x83\x84PQ"

struct unpickler {
    struct values *values;
    struct text rest;
    value_vec stack, memo;
    index_vec marks;
    bool is_cut, is_damaged;
};

static struct text take(struct unpickler *unpickler, uint64_t length)
{
    unpickler->is_cut |= length > unpickler->rest.length;
    struct text taken = {unpickler->rest.bytes, unpickler->is_cut ? 0 : length};
    unpickler->rest = text_after(unpickler->rest, taken.length);
    return taken;
}

/* Little-endian, of at most 8 bytes. */
static uint64_t take_number(struct unpickler *unpickler, size_t size)
{
    struct text bytes = take(unpickler, size);
    uint64_t number = 0;
    while (bytes.length)
        number = number << 8 | (uint8_t)bytes.bytes[--bytes.length];
    return number;
}

static void push(struct unpickler *unpickler, struct value value)
{
    VEC_PUSH(unpickler->stack, value);
}

static void push_int(struct unpickler *unpickler, int64_t number)
{
    push(unpickler, (struct value){VALUE_INT, .number = number});
}

static void push_text(struct unpickler *unpickler, size_t size_of_length)
{
    struct text text = take(unpickler, take_number(unpickler, size_of_length));
    push(unpickler, (struct value){VALUE_TEXT, (uint32_t)text.length, .bytes = text.bytes});
}

static void push_real(struct unpickler *unpickler)
{
    uint64_t bits = __builtin_bswap64(take_number(unpickler, sizeof bits));
    struct value value = {.type = VALUE_REAL};
    memcpy(&value.real, &bits, sizeof bits);
    push(unpickler, value);
}

/* One that does not fit 64 bits is none. */
static void push_long(struct unpickler *unpickler)
{
    size_t size = take_number(unpickler, 1);
    if (size > sizeof(int64_t)) {
        take(unpickler, size);
        push(unpickler, (struct value){0});
        return;
    }
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    push_int(unpickler, (int64_t)((take_number(unpickler, size) ^ sign) - sign));
}

/* How many values lie above the last mark, which goes. */
static size_t pop_mark(struct unpickler *unpickler)
{
    if (unpickler->marks.count == 0)
        return SIZE_MAX;
    return unpickler->stack.count - unpickler->marks.items[--unpickler->marks.count];
}

static bool has_values(struct unpickler *unpickler, size_t count)
{
    size_t floor = unpickler->marks.count ? VEC_LAST(unpickler->marks) : 0;
    unpickler->is_damaged |= count > unpickler->stack.count - floor;
    return !unpickler->is_damaged;
}

static void pop_into(struct unpickler *unpickler, struct value container, size_t count)
{
    value_vec *items = &unpickler->values->containers.items[container.container];
    unpickler->stack.count -= count;
    if (count == 0)
        return;
    VEC_RESERVE(*items, items->count + count);
    memcpy(items->items + items->count, unpickler->stack.items + unpickler->stack.count,
           count * sizeof *items->items);
    items->count += count;
}

static void push_container(struct unpickler *unpickler, enum value_type type, size_t count)
{
    if (!has_values(unpickler, count))
        return;
    struct value container = values_add_container(unpickler->values, type);
    pop_into(unpickler, container, count);
    push(unpickler, container);
}

/* Moves values into the container that lies beneath them. */
static void extend(struct unpickler *unpickler, enum value_type type, size_t count)
{
    if (!has_values(unpickler, count) || !has_values(unpickler, count + 1))
        return;
    struct value container = unpickler->stack.items[unpickler->stack.count - count - 1];
    unpickler->is_damaged = container.type != type || (type == VALUE_DICT && count % 2);
    if (!unpickler->is_damaged)
        pop_into(unpickler, container, count);
}

/* Python and PyTorch number the memo without gaps. */
static void remember(struct unpickler *unpickler, uint64_t index)
{
    unpickler->is_damaged |= index != unpickler->memo.count;
    if (has_values(unpickler, 1))
        VEC_PUSH(unpickler->memo, VEC_LAST(unpickler->stack));
}

static void recall(struct unpickler *unpickler, uint64_t index)
{
    if (unpickler->memo.items && index < unpickler->memo.count)
        push(unpickler, unpickler->memo.items[index]);
    else
        unpickler->is_damaged = true;
}

static void run(struct unpickler *unpickler, unsigned opcode)
{
    switch (opcode) {
    case PROTO:
    case FRAME:
        take(unpickler, opcode == PROTO ? 1 : 8);
        break;
    case MARK:
        VEC_PUSH(unpickler->marks, unpickler->stack.count);
        break;
    case NONE:
        push(unpickler, (struct value){0});
        break;
    case NEWTRUE:
    case NEWFALSE:
        push_int(unpickler, opcode == NEWTRUE);
        break;
    case BININT1:
    case BININT2:
        push_int(unpickler, (int64_t)take_number(unpickler, opcode == BININT1 ? 1 : 2));
        break;
    case BININT:
        push_int(unpickler, (int32_t)take_number(unpickler, 4));
        break;
    case LONG1:
        push_long(unpickler);
        break;
    case BINFLOAT:
        push_real(unpickler);
        break;
    case SHORT_BINUNICODE:
    case SHORT_BINSTRING:
    case SHORT_BINBYTES:
        push_text(unpickler, 1);
        break;
    case BINUNICODE:
    case BINSTRING:
    case BINBYTES:
        push_text(unpickler, 4);
        break;
    case EMPTY_DICT:
        push_container(unpickler, VALUE_DICT, 0);
        break;
    case EMPTY_LIST:
    case EMPTY_TUPLE:
        push_container(unpickler, VALUE_LIST, 0);
        break;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
    case TUPLE:
        push_container(unpickler, VALUE_LIST,
                       opcode == TUPLE ? pop_mark(unpickler) : opcode - TUPLE1 + 1);
        break;
    case APPEND:
    case APPENDS:
        extend(unpickler, VALUE_LIST, opcode == APPEND ? 1 : pop_mark(unpickler));
        break;
    case SETITEM:
    case SETITEMS:
        extend(unpickler, VALUE_DICT, opcode == SETITEM ? 2 : pop_mark(unpickler));
        break;
    case MEMOIZE:
        remember(unpickler, unpickler->memo.count);
        break;
    case BINPUT:
    case LONG_BINPUT:
        remember(unpickler, take_number(unpickler, opcode == BINPUT ? 1 : 4));
        break;
    case BINGET:
    case LONG_BINGET:
        recall(unpickler, take_number(unpickler, opcode == BINGET ? 1 : 4));
        break;
    default:
        unpickler->is_damaged = true;
    }
}

static bool run_all(struct unpickler *unpickler, struct error *error)
{
    for (const char *start = unpickler->rest.bytes;;) {
        ptrdiff_t at = unpickler->rest.bytes - start;
        unsigned opcode = (unsigned)take_number(unpickler, 1);
        if (opcode == STOP && unpickler->stack.count == 1 && unpickler->marks.count == 0)
            return unpickler->rest.length == 0 ||
                   FAIL(error,
                        "something follows the dump at byte %td; give each dump a file of its own",
                        at + 1);
        if (++unpickler->values->count > MAX_VALUES)
            return FAIL(error, TOO_MANY_VALUES);
        run(unpickler, opcode);
        if (unpickler->is_cut)
            return FAIL(error, "it is cut short");
        if (unpickler->is_damaged && opcode && strchr(OPCODES_OF_OBJECTS, (int)opcode))
            return FAIL(error,
                        "at byte %td its pickle names a class or calls a function, as no dump "
                        "does; nothing was run",
                        at);
        if (unpickler->is_damaged)
            return FAIL(error, "its pickle is damaged at byte %td", at);
    }
}

bool values_from_pickle(struct values *values, struct text pickle, struct error *error)
{
    struct unpickler unpickler = {values, .rest = pickle};
    bool is_read = run_all(&unpickler, error);
    if (is_read)
        values->root = unpickler.stack.items[0];
    VEC_FREE(unpickler.stack);
    VEC_FREE(unpickler.memo);
    VEC_FREE(unpickler.marks);
    return is_read;
}
