#include "collector/stacks/unwinder.h"

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "collector/stacks/libdw.h"
#include "collector/stacks/native_thread.h"
#include "collector/stacks/remote.h"
#include "collector/stacks/stack_log.h"

#define DEEPEST_NATIVE_STACK 256
#define ATTEMPTS 10
#define ATTEMPT_PAUSE_MS 7
#define LONGEST_RUN_S 60
#define UNNAMED "??"

/* libdw's callbacks for files take no context. */
static struct libdw libdw;
static struct native_thread thread;

/* The job may see other files than we do. */
static int find_elf(struct dwfl_module *module, void **data, const char *name, uint64_t base,
                    char **path, void **elf)
{
    char *in_job = xformat("/proc/%d/root%s", (int)thread.pid, name);
    bool is_there = name[0] == '/' && access(in_job, R_OK) == 0;
    int file =
        libdw.dwfl_linux_proc_find_elf(module, data, is_there ? in_job : name, base, path, elf);
    free(in_job);
    return file;
}

static pid_t next_thread(struct dwfl *session, void *context, void **thread_context)
{
    (void)session, (void)context;
    bool is_first = !*thread_context;
    *thread_context = &thread;
    return is_first ? thread.pid : 0;
}

static bool read_word(struct dwfl *session, uint64_t address, uint64_t *word, void *context)
{
    (void)session, (void)context;
    return native_thread_word(&thread, address, word);
}

static bool set_registers(struct dwfl_thread *unwound, void *context)
{
    (void)context;
    int first = thread.has_all_registers ? 0 : STACK_REGISTER;
    libdw.dwfl_thread_state_register_pc(unwound, thread.pc);
    return libdw.dwfl_thread_state_registers(
        unwound, first, thread.has_all_registers ? REGISTER_COUNT : 1, thread.registers + first);
}

static int add_address(struct dwfl_frame *frame, void *context)
{
    address_vec *addresses = context;
    uint64_t pc;
    bool is_exact;
    if (!libdw.dwfl_frame_pc(frame, &pc, &is_exact))
        return 1;
    VEC_PUSH(*addresses, pc - !is_exact); /* a return address may lie on the next line */
    return addresses->count == DEEPEST_NATIVE_STACK;
}

/* Replaces `best` unless that is deeper. Returns whether it reaches main, where it ends. */
static bool unwind(struct dwfl *session, address_vec *best)
{
    address_vec addresses = {0};
    bool is_whole = false;
    libdw.dwfl_getthread_frames(session, thread.pid, add_address, &addresses);
    for (size_t i = 0; i < addresses.count; i++) {
        struct dwfl_module *module = libdw.dwfl_addrmodule(session, addresses.items[i]);
        const char *name = module ? libdw.dwfl_module_addrname(module, addresses.items[i]) : NULL;
        bool is_main = name && strcmp(name, "main") == 0;
        is_whole = is_main || (name && strstr(name, "__libc_start_"));
        if (is_main || (i && (is_whole || !module))) /* in no module, it has lost its way */
            addresses.count = i + is_main;
    }
    address_vec worse = addresses;
    if (is_whole || addresses.count >= best->count) {
        worse = *best;
        *best = addresses;
    }
    VEC_FREE(worse);
    return is_whole;
}

/* A blocked thread tells two registers, which is enough unless a function uses its frame pointer.
 */
static void find_addresses(struct dwfl *session, pid_t pid, address_vec *addresses)
{
    for (int left = ATTEMPTS; left && !addresses->count; left--) {
        if (native_thread_peek(&thread, pid) && unwind(session, addresses))
            return;
        if (native_thread_stop(&thread, pid))
            unwind(session, addresses);
        else if (!addresses->count)
            poll(NULL, 0, ATTEMPT_PAUSE_MS);
    }
}

/* Without a version such as "@@GLIBC_2.34", and for C++, demangled. */
static char *readable_name(const char *symbol)
{
    char *name = xstrndup(symbol, strcspn(symbol, "@"));
    void *library = text_starts(text_of(name), "_Z") ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    char *(*demangle)(const char *, char *, size_t *, int *) =
        library ? dlsym(library, "__cxa_demangle") : NULL;
    char *demangled = demangle ? demangle(name, NULL, NULL, NULL) : NULL;
    if (demangled)
        free(name);
    return demangled ? demangled : name;
}

struct source {
    const char *folder, *file; /* the folder is the compiler's, or NULL */
    int line;
};

static void print_frame(const char *symbol, struct source source)
{
    bool is_relative = source.file[0] != '/' && source.folder && source.folder[0] == '/';
    char *name = readable_name(symbol ? symbol : UNNAMED);
    char *file = is_relative ? xformat("%s/%s", source.folder, source.file) : xstrdup(source.file);
    char *text = function_text(name, file);
    printf("%d %s%c", source.line, text, 0);
    free(text);
    free(file);
    free(name);
}

static uint64_t number_of(struct dwarf_die *die, unsigned name)
{
    struct dwarf_attribute attribute;
    uint64_t number;
    return libdw.dwarf_formudata(libdw.dwarf_attr(die, name, &attribute), &number) ? 0 : number;
}

/* Moves `source` out to where the outermost of them was called. */
static void print_inlined(struct dwarf_die *unit, uint64_t address, struct source *source)
{
    void *files;
    struct dwarf_die *innermost = NULL, *scopes = NULL;
    bool is_known = libdw.dwarf_getsrcfiles(unit, &files, NULL) == 0 &&
                    libdw.dwarf_getscopes(unit, address, &innermost) > 0;
    int count = is_known ? libdw.dwarf_getscopes_die(innermost, &scopes) : 0;
    for (int i = 0; i < count; i++) {
        const char *file =
            libdw.dwarf_filesrc(files, number_of(&scopes[i], DW_AT_CALL_FILE), NULL, NULL);
        if (libdw.dwarf_tag(&scopes[i]) != DW_TAG_INLINED_SUBROUTINE || !file)
            continue;
        print_frame(libdw.dwarf_diename(&scopes[i]), *source);
        source->file = file;
        source->line = (int)number_of(&scopes[i], DW_AT_CALL_LINE);
    }
    free(scopes);
    free(innermost);
}

/* With their source files, our hooks and a self-built MPI would pass for the user's code. */
static bool is_runtime(const char *path)
{
    return path && (strstr(path, "/libddptrace") || strstr(path, "/libmpi") ||
                    strstr(path, "/libopen-") || strstr(path, "/mca_") || strstr(path, "/libnccl"));
}

static void print_address(struct dwfl *session, uint64_t address)
{
    struct dwfl_module *module = libdw.dwfl_addrmodule(session, address);
    const char *path =
        module ? libdw.dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL) : NULL;
    uint64_t bias = 0;
    struct dwarf_die *unit = module ? libdw.dwfl_module_addrdie(module, address, &bias) : NULL;
    /* For code that has no debug info, libdw may offer that of its neighbour. */
    bool has_info = unit && libdw.dwarf_haspc(unit, address - bias) > 0 && !is_runtime(path);
    void *row = has_info ? libdw.dwfl_module_getsrc(module, address) : NULL;
    struct source source = {0};
    if (row) {
        source.folder = libdw.dwfl_line_comp_dir(row);
        source.file = libdw.dwfl_lineinfo(row, NULL, &source.line, NULL, NULL, NULL);
    }
    if (source.file)
        print_inlined(unit, address - bias, &source);
    else if (module)
        source.file = path;
    /* The kernel's own module is named with the process's id, which would set ranks apart. */
    if (!source.file || source.file[0] == '[')
        source.file = source.file ? "[vdso]" : "";
    print_frame(module ? libdw.dwfl_module_addrname(module, address) : NULL, source);
}

static bool print_stack(pid_t pid, struct error *error)
{
    static const struct dwfl_thread_callbacks thread_callbacks = {
        next_thread, .memory_read = read_word, .set_initial_registers = set_registers};
    static struct dwfl_callbacks callbacks = {.find_elf = find_elf};
    static struct dwfl *session; /* left to the exit */
    struct image_mark mark;
    if (!libdw_load(&libdw, error))
        return false;
    if (!image_mark_take(pid, &mark))
        return FAIL(error, "the job's memory cannot be read: %s", strerror(errno));
    thread.pid = pid;
    callbacks.find_debuginfo = libdw.dwfl_standard_find_debuginfo;
    session = libdw.dwfl_begin(&callbacks);
    if (!session || libdw.dwfl_linux_proc_report(session, pid) ||
        libdw.dwfl_report_end(session, NULL, NULL) ||
        !libdw.dwfl_attach_state(session, NULL, pid, &thread_callbacks, NULL))
        return FAIL(error, "libdw cannot read the job's libraries");
    address_vec addresses = {0};
    find_addresses(session, pid, &addresses);
    VEC_EACH (address, addresses)
        print_address(session, *address);
    bool found = addresses.count;
    VEC_FREE(addresses);
    return found || FAIL(error, "the job is running, and could not be stopped safely or at all");
}

int unwinder_run(pid_t pid)
{
    struct error error;
    sigset_t only_alarm;
    /* It must not outlive the recorder for long, leave a core file, or have libdw ask a server for
     * debug info. */
    sigemptyset(&only_alarm);
    sigaddset(&only_alarm, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &only_alarm, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(LONGEST_RUN_S);
    prctl(PR_SET_DUMPABLE, 0);
    unsetenv("DEBUGINFOD_URLS");
    return !print_stack(pid, &error) && fputs(error.text, stdout) >= 0;
}
