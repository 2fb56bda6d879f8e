#include "collector/stacks/python_layout.h"

#include <string.h>

#define LARGEST_MEMBER (LARGEST_HEAD - sizeof(uint64_t))

/* tests/jobs/python_layout.c holds all of this to the headers of each version. */
bool python_layout_of_version(struct python_layout *layout, int minor)
{
    *layout = (struct python_layout){
        .minor = minor,
        .runtime_interpreters = 32,
        .interpreter_threads = 8,
        .gil = 352,
        .gil_holder = 8,
        .gil_locked = 16,
        .thread_next = 8,
        .thread_interpreter = 16,
        .thread_pthread = 176,
        .thread_frame = 24,
        .frame_caller = 24,
        .frame_code = 32,
        .frame_instruction = 104,
        .code_file = 104,
        .code_name = 112,
        .code_first_line = 40,
        .code_lines = 120,
        .object_type = 8,
        .object_size = 16,
        .bytes_data = 32,
        .string_length = 16,
        .string_state = 32,
        .string_ascii_data = 48,
        .string_wide_data = 72,
        .string_kind_bit = 2,
    };
    /* What each version changed. */
    if (minor >= 10)
        layout->frame_instruction = 96;
    if (minor >= 11) {
        layout->runtime_interpreters = 40;
        layout->interpreter_threads = 16;
        layout->gil = 360;
        layout->thread_pthread = 152;
        layout->thread_tid = 160;
        layout->thread_frame = 56;
        layout->cframe_frame = 8;
        layout->frame_caller = 48;
        layout->frame_instruction = 56;
        layout->frame_owner = 69;
        layout->code_file = 112;
        layout->code_name = 120;
        layout->code_first_line = 72;
        layout->code_lines = 136;
        layout->code_instructions = 184;
    }
    if (minor >= 12) {
        layout->interpreter_threads = 72;
        layout->gil = 384;
        layout->thread_pthread = 136;
        layout->thread_tid = 144;
        layout->cframe_frame = 0;
        layout->frame_caller = 8;
        layout->frame_code = 0;
        layout->frame_owner = 70;
        layout->code_first_line = 68;
        layout->code_instructions = 192;
        layout->string_ascii_data = 40;
        layout->string_wide_data = 56;
    }
    return minor >= OLDEST_PYTHON && minor <= 12;
}

bool python_layout_of_runtime(struct python_layout *layout, const uint64_t *words)
{
    uint64_t version = words[1];
    int minor = (int)(version >> 16 & 0xff);
    /* The table itself may change until the first release candidate. */
    if (memcmp(words, "xdebugpy", sizeof *words) != 0 || version >> 24 != 3 || minor < 13 ||
        minor > NEWEST_PYTHON || (version & 0xf0) < 0xc0)
        return false;
    /* It has a section for each struct, which starts with the size of that. */
    bool is_14 = minor == 14, is_free_threaded = words[2];
    const uint64_t *runtime = words + 3, *interpreter = runtime + 3;
    const uint64_t *gil = interpreter + (is_14 ? 9 : 8), *thread = gil + (is_14 ? 7 : 5);
    const uint64_t *frame = thread + 9, *code = frame + (is_14 ? 8 : 6);
    const uint64_t *object = code + (is_14 ? 11 : 10), *bytes = object + (is_14 ? 24 : 20);
    const uint64_t *string = bytes + 3;
    *layout = (struct python_layout){
        .minor = minor,
        .runtime_interpreters = runtime[2],
        .interpreter_next = interpreter[2],
        .interpreter_threads = interpreter[3],
        .gil = gil[0],
        .gil_holder = gil[4] - gil[1],
        .gil_locked = gil[3] - gil[1],
        .thread_next = thread[2],
        .thread_interpreter = thread[3],
        .thread_frame = thread[4],
        .thread_pthread = thread[5],
        .thread_tid = thread[6],
        .frame_caller = frame[1],
        .frame_code = frame[2],
        .frame_instruction = frame[3],
        .frame_owner = frame[5],
        .frame_copy = is_14 ? frame[7] : 0,
        .code_file = code[1],
        .code_name = code[2],
        .code_lines = code[4],
        .code_first_line = code[5],
        .code_instructions = code[9],
        .code_copies = is_14 ? code[10] : 0,
        .object_type = object[1],
        .object_size = bytes[1],
        .bytes_data = bytes[2],
        .string_state = string[1],
        .string_length = string[2],
        .string_ascii_data = string[3],
        .string_wide_data = string[3] + 2 * sizeof(uint64_t),
        .string_kind_bit = is_14 && is_free_threaded ? 8 : 2,
    };
    /* These index buffers of ours. */
    const uint64_t members[] = {layout->gil_holder,   layout->gil_locked,  layout->code_file,
                                layout->code_name,    layout->code_lines,  layout->code_first_line,
                                layout->object_type,  layout->object_size, layout->string_state,
                                layout->string_length};
    for (size_t i = 0; i < sizeof members / sizeof *members; i++)
        if (members[i] > LARGEST_MEMBER)
            return false;
    return true;
}
