/* The registers and the top of the stack of another process's first thread, at one moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#if defined(__aarch64__)
#define REGISTER_COUNT 32
#define STACK_REGISTER 31
#else
#define REGISTER_COUNT 16
#define STACK_REGISTER 7
#endif

struct native_thread {
    pid_t pid;
    uint64_t pc, registers[REGISTER_COUNT]; /* by their DWARF numbers */
    bool has_all_registers;                 /* or only the stack's */
    uint64_t stack_start;
    size_t stack_size;
    char stack[32 << 10];
};

/* Of a thread that is blocked or stopped, without touching it. */
bool native_thread_peek(struct native_thread *thread, pid_t pid);

/* With all registers, by a stop of some microseconds. False if that could change what the thread's
 * system call returns. Only for a process that exits soon after, which undoes a stop that failed.
 */
bool native_thread_stop(struct native_thread *thread, pid_t pid);

bool native_thread_word(const struct native_thread *thread, uint64_t address, uint64_t *word);
