/* Where each version of CPython keeps what a stack is made of, on 64-bit little-endian Linux. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OLDEST_PYTHON 9
#define NEWEST_PYTHON 14
#define PYTHON_VERSIONS "3.9 to 3.14"

/* So many bytes hold all that we read of a GIL, a code object or the head of a string. */
#define LARGEST_HEAD 256

/* Offsets in bytes, each named for its struct and then its member. */
struct python_layout {
    int minor;
    uint64_t runtime_interpreters;
    uint64_t interpreter_next, interpreter_threads;
    uint64_t gil; /* up to 3.11 in the runtime; then a pointer to it, in the interpreter */
    uint64_t gil_holder, gil_locked;
    uint64_t thread_next, thread_interpreter, thread_pthread;
    uint64_t thread_tid;                 /* from 3.11 */
    uint64_t thread_frame, cframe_frame; /* in 3.11 and 3.12, the first leads to a _PyCFrame */
    uint64_t frame_caller, frame_code;
    uint64_t frame_instruction; /* up to 3.10 an int, and then a pointer */
    uint64_t frame_owner;       /* from 3.11 */
    uint64_t code_file, code_name, code_first_line, code_lines;
    uint64_t code_instructions;       /* from 3.11 */
    uint64_t frame_copy, code_copies; /* free-threaded 3.14 gives each thread its own bytecode */
    uint64_t object_type, object_size;
    uint64_t bytes_data;
    uint64_t string_length, string_state, string_ascii_data, string_wide_data;
    int string_kind_bit;
};

/* For 3.9 to 3.12. */
bool python_layout_of_version(struct python_layout *layout, int minor);

/* From 3.13, the runtime starts with its own offsets: a _Py_DebugOffsets. */
#define DEBUG_OFFSETS_WORDS 81
bool python_layout_of_runtime(struct python_layout *layout, const uint64_t *words);
