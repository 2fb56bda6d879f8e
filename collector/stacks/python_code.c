#include "collector/stacks/python_code.h"

#include "base/numbers.h"
#include "collector/stacks/python_lines.h"

#define LONGEST_STRING 1024 /* in characters; more are cut off */
#define LARGEST_LINE_TABLE (1 << 20)
#define LARGEST_CACHE (4 << 20)
#define FIRST_TRUST 8 /* in samples */
#define LONGEST_TRUST 256
#define DOUBTED_FRAMES 2 /* the innermost may only look unchanged */
#define CODE_UNIT 2

/* The members that tell one code object from another. */
struct code_head {
    uint64_t name, file, lines, units;
    int64_t first_line;
};

struct python_code {
    struct code_head head;
    char *function; /* NULL if it could not be read */
    byte_vec lines;
    int64_t trust, trust_left; /* samples between two whole reads, and until the next */
    int64_t last_compared;
    int64_t last_offset;
    int last_line;
};

static bool read_head(const struct python_runtime *runtime, uint64_t address,
                      struct code_head *head)
{
    const struct python_layout *layout = &runtime->layout;
    char bytes[LARGEST_HEAD];
    size_t size = layout->code_lines + sizeof(uint64_t); /* the last of them, in each version */
    if (!remote_read(runtime->pid, address, bytes, size) ||
        load_word(bytes + layout->object_type) != runtime->code_type)
        return false;
    *head = (struct code_head){
        load_word(bytes + layout->code_name), load_word(bytes + layout->code_file),
        load_word(bytes + layout->code_lines),
        layout->code_instructions ? load_word(bytes + layout->object_size) : 0,
        (int32_t)load_word(bytes + layout->code_first_line)};
    return true;
}

static char *put_utf8(char *out, uint32_t point)
{
    /* Python keeps the bytes of a file's name that it cannot decode as surrogates. */
    if (point == 0 || (point >= 0xd800 && point <= 0xdfff) || point > 0x10ffff)
        point = 0xfffd;
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *out++ = (char)(more ? (0xff80U >> more & 0xff) | point >> 6 * more : point);
    while (more--)
        *out++ = (char)(0x80 | (point >> 6 * more & 63));
    return out;
}

typedef char utf8_string[4 * LONGEST_STRING + 1];

static bool read_string(const struct python_runtime *runtime, uint64_t address, utf8_string out)
{
    const struct python_layout *layout = &runtime->layout;
    char head[LARGEST_HEAD], characters[4 * LONGEST_STRING];
    if (!remote_read(runtime->pid, address, head, layout->string_state + sizeof(uint64_t)))
        return false;
    uint64_t state = load_word(head + layout->string_state) >> layout->string_kind_bit;
    size_t width = state & 7, length = load_word(head + layout->string_length);
    bool is_compact = state & 8, is_ascii = state & 16;
    uint64_t data = !is_compact ? remote_pointer(runtime->pid, address + layout->string_wide_data)
                    : is_ascii  ? address + layout->string_ascii_data
                                : address + layout->string_wide_data;
    if ((width != 1 && width != 2 && width != 4) || length > INT32_MAX)
        return false;
    length = length < LONGEST_STRING ? length : LONGEST_STRING;
    if (!remote_read(runtime->pid, data, characters, length * width))
        return false;
    for (size_t i = 0; i < length; i++) {
        uint32_t point = 0;
        memcpy(&point, characters + i * width, width);
        out = put_utf8(out, point);
    }
    *out = 0;
    return true;
}

static bool read_lines(const struct python_runtime *runtime, uint64_t address, byte_vec *lines)
{
    uint64_t size = remote_pointer(runtime->pid, address + runtime->layout.object_size);
    lines->count = size < LARGEST_LINE_TABLE ? size : LARGEST_LINE_TABLE;
    return remote_read(runtime->pid, address + runtime->layout.bytes_data,
                       VEC_RESERVE(*lines, lines->count), lines->count);
}

static size_t size_of(const struct python_code *code)
{
    return code->lines.capacity + (code->function ? strlen(code->function) : 0);
}

static void read_code(const struct python_runtime *runtime, uint64_t address,
                      const struct code_head *head, struct python_code *code)
{
    utf8_string name, file;
    struct code_head after;
    bool is_whole = read_string(runtime, head->name, name) &&
                    read_string(runtime, head->file, file) &&
                    read_lines(runtime, head->lines, &code->lines) &&
                    read_head(runtime, address, &after) && !memcmp(head, &after, sizeof after);
    char *function = is_whole ? function_text(name, file) : NULL;
    bool is_same = function && code->function && strcmp(function, code->function) == 0 &&
                   memcmp(head, &code->head, sizeof *head) == 0;
    code->trust = !code->trust ? FIRST_TRUST : is_same ? min64(2 * code->trust, LONGEST_TRUST) : 1;
    code->trust_left = code->trust;
    free(code->function);
    code->function = function;
    code->head = *head;
    code->last_offset = UNKNOWN;
}

/* A new code object often takes the address of a freed one, and even its strings may. So where a
 * frame may be new the head is compared, and now and then all is read: often, if it has changed. */
static struct python_code *find_code(struct code_cache *cache, const struct python_runtime *runtime,
                                     uint64_t address, bool may_be_new, int64_t now)
{
    size_t index = names_intern(&cache->addresses, (struct text){(char *)&address, sizeof address});
    if (index == cache->codes.count) {
        VEC_PUSH(cache->codes, xcalloc(1, sizeof(struct python_code)));
        cache->bytes += sizeof(struct python_code);
    }
    struct python_code *code = cache->codes.items[index];
    struct code_head head;
    if (code->function && (!may_be_new || code->last_compared == now))
        return code;
    if (!read_head(runtime, address, &head))
        return NULL;
    code->last_compared = now;
    if (!code->function || --code->trust_left == 0 ||
        memcmp(&head, &code->head, sizeof head) != 0) {
        cache->bytes -= size_of(code);
        read_code(runtime, address, &head, code);
        cache->bytes += size_of(code);
    }
    return code->function ? code : NULL;
}

/* In bytes from the first instruction, or UNKNOWN if it does not lie in this code. */
static int64_t offset_in(const struct python_runtime *runtime, const struct python_code *code,
                         const struct raw_frame *frame)
{
    const struct python_layout *layout = &runtime->layout;
    if (!layout->code_instructions)
        return (int64_t)(int32_t)frame->instruction * (layout->minor == 9 ? 1 : CODE_UNIT);
    uint64_t first = frame->code + layout->code_instructions;
    if (frame->copy) {
        /* The array starts with its length. */
        uint64_t copies = remote_pointer(runtime->pid, frame->code + layout->code_copies);
        first = remote_pointer(runtime->pid, copies + (frame->copy + 1) * sizeof copies);
    }
    int64_t offset = (int64_t)(frame->instruction - first);
    return offset >= -CODE_UNIT && offset / CODE_UNIT <= (int64_t)code->head.units ? offset
                                                                                   : UNKNOWN;
}

void code_cache_name(struct code_cache *cache, const struct python_runtime *runtime,
                     const raw_stack *frames, size_t unchanged, int64_t now, named_stack *named)
{
    if (cache->bytes > LARGEST_CACHE)
        code_cache_free(cache);
    struct python_code *codes[DEEPEST_STACK];
    size_t sound = 0;
    size_t settled =
        (size_t)max64(min64((int64_t)unchanged, (int64_t)frames->count - DOUBTED_FRAMES), 0);
    for (; sound < frames->count; sound++)
        if (!(codes[sound] =
                  find_code(cache, runtime, frames->items[sound].code, sound >= settled, now)))
            break;
    named->count = 0;
    for (size_t i = 0; i < sound && codes[i]->function; i++) {
        struct python_code *code = codes[i];
        /* From 3.13, a frame of the interpreter's own lies beneath a class's __init__. */
        if (strcmp(code->function, "__init__\n__init__") == 0)
            continue;
        int64_t offset = offset_in(runtime, code, &frames->items[i]);
        if (offset == UNKNOWN)
            break;
        if (offset != code->last_offset)
            code->last_line = python_line_at(runtime->layout.minor, text_in(&code->lines),
                                             (int)code->head.first_line, offset);
        code->last_offset = offset;
        VEC_PUSH(*named, (struct named_frame){text_of(code->function), code->last_line});
    }
}

void code_cache_free(struct code_cache *cache)
{
    VEC_EACH (code, cache->codes) {
        free((*code)->function);
        VEC_FREE((*code)->lines);
        free(*code);
    }
    VEC_FREE(cache->codes);
    names_free(&cache->addresses);
    *cache = (struct code_cache){0};
}
