/* The parts of elfutils' libdw that unwind and name a stack. It is loaded at run time, if it is
 * there. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define LIBDW_PACKAGE "libdw1 (Debian, Ubuntu) or elfutils-libs"

struct dwfl;
struct dwfl_module;
struct dwfl_thread;
struct dwfl_frame;

struct dwarf_die {
    void *opaque[4];
};

struct dwarf_attribute {
    void *opaque[3];
};

enum {
    DW_TAG_INLINED_SUBROUTINE = 0x1d,
    DW_AT_CALL_FILE = 0x58,
    DW_AT_CALL_LINE = 0x59
};

typedef int dwfl_find_elf(struct dwfl_module *module, void **data, const char *name, uint64_t base,
                          char **path, void **elf);

struct dwfl_callbacks {
    dwfl_find_elf *find_elf;
    void (*find_debuginfo)(void);
    void *section_address, *debuginfo_path;
};

struct dwfl_thread_callbacks {
    pid_t (*next_thread)(struct dwfl *session, void *context, void **thread_context);
    void *get_thread;
    bool (*memory_read)(struct dwfl *session, uint64_t address, uint64_t *word, void *context);
    bool (*set_initial_registers)(struct dwfl_thread *thread, void *thread_context);
    void *detach, *thread_detach;
};

#define LIBDW_FUNCTIONS(X)                                                                         \
    X(struct dwfl *, dwfl_begin, const struct dwfl_callbacks *)                                    \
    X(int, dwfl_linux_proc_report, struct dwfl *, pid_t)                                           \
    X(int, dwfl_report_end, struct dwfl *, void *, void *)                                         \
    X(int, dwfl_linux_proc_find_elf, struct dwfl_module *, void **, const char *, uint64_t,        \
      char **, void **)                                                                            \
    X(void, dwfl_standard_find_debuginfo, void)                                                    \
    X(bool, dwfl_attach_state, struct dwfl *, void *, pid_t, const struct dwfl_thread_callbacks *, \
      void *)                                                                                      \
    X(bool, dwfl_thread_state_registers, struct dwfl_thread *, int, unsigned, const uint64_t *)    \
    X(void, dwfl_thread_state_register_pc, struct dwfl_thread *, uint64_t)                         \
    X(int, dwfl_getthread_frames, struct dwfl *, pid_t, int (*)(struct dwfl_frame *, void *),      \
      void *)                                                                                      \
    X(bool, dwfl_frame_pc, struct dwfl_frame *, uint64_t *, bool *)                                \
    X(struct dwfl_module *, dwfl_addrmodule, struct dwfl *, uint64_t)                              \
    X(const char *, dwfl_module_info, struct dwfl_module *, void *, void *, void *, void *,        \
      void *, void *, void *)                                                                      \
    X(const char *, dwfl_module_addrname, struct dwfl_module *, uint64_t)                          \
    X(void *, dwfl_module_getsrc, struct dwfl_module *, uint64_t)                                  \
    X(const char *, dwfl_lineinfo, void *, void *, int *, void *, void *, void *)                  \
    X(const char *, dwfl_line_comp_dir, void *)                                                    \
    X(struct dwarf_die *, dwfl_module_addrdie, struct dwfl_module *, uint64_t, uint64_t *)         \
    X(int, dwarf_getscopes, struct dwarf_die *, uint64_t, struct dwarf_die **)                     \
    X(int, dwarf_getscopes_die, struct dwarf_die *, struct dwarf_die **)                           \
    X(int, dwarf_haspc, struct dwarf_die *, uint64_t)                                              \
    X(int, dwarf_tag, struct dwarf_die *)                                                          \
    X(const char *, dwarf_diename, struct dwarf_die *)                                             \
    X(struct dwarf_attribute *, dwarf_attr, struct dwarf_die *, unsigned,                          \
      struct dwarf_attribute *)                                                                    \
    X(int, dwarf_formudata, struct dwarf_attribute *, uint64_t *)                                  \
    X(int, dwarf_getsrcfiles, struct dwarf_die *, void **, size_t *)                               \
    X(const char *, dwarf_filesrc, void *, size_t, void *, void *)

#define AS_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
struct libdw {
    LIBDW_FUNCTIONS(AS_MEMBER)
};

bool libdw_load(struct libdw *libdw, struct error *error);
