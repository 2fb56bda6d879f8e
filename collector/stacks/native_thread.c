#include "collector/stacks/native_thread.h"

#include <elf.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/process.h"
#include "collector/stacks/process_tree.h"
#include "collector/stacks/remote.h"

#define RED_ZONE 128 /* a function may keep things this far below its stack pointer */
#define SMALLEST_PAGE 4096
#define RUNNING_FOR_MS 20
#define NO_SYSTEM_CALL (-1)
#define RESTART_UNLESS_HANDLED 514 /* the kernel's ERESTARTNOHAND */

struct blocked {
    long call;
    uint64_t sp, pc;
};

/* The file says "running", or gives the system call, any arguments, and the two registers. */
static bool read_blocked(pid_t pid, struct blocked *blocked)
{
    char path[64], line[256], *rest = line;
    snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", (int)pid, (int)pid);
    FILE *file = fopen(path, "re");
    *blocked = (struct blocked){0};
    if (!file)
        return false;
    if (fgets(line, sizeof line, file))
        blocked->call = strtol(line, &rest, 10);
    fclose(file);
    while (rest > line && rest[0] == ' ' && rest[1] == '0') {
        blocked->sp = blocked->pc;
        blocked->pc = strtoull(rest, &rest, 16);
    }
    return blocked->pc;
}

/* A read ends where the stack does, but only between the pieces that it was asked for. */
static void copy_stack(struct native_thread *thread)
{
    struct iovec pages[sizeof thread->stack / SMALLEST_PAGE];
    struct iovec here = {thread->stack, sizeof thread->stack};
    uint64_t start = thread->registers[STACK_REGISTER] - RED_ZONE;
    thread->stack_start = start - start % SMALLEST_PAGE;
    for (size_t i = 0; i < COUNT_OF(pages); i++)
        pages[i] = remote_span(thread->stack_start + i * SMALLEST_PAGE, SMALLEST_PAGE);
    thread->stack_size =
        (size_t)max64(process_vm_readv(thread->pid, &here, 1, pages, COUNT_OF(pages), 0), 0);
}

bool native_thread_peek(struct native_thread *thread, pid_t pid)
{
    struct blocked before, after;
    if (!read_blocked(pid, &before))
        return false;
    *thread = (struct native_thread){pid, before.pc, .registers[STACK_REGISTER] = before.sp};
    copy_stack(thread);
    return read_blocked(pid, &after) && memcmp(&before, &after, sizeof after) == 0;
}

static bool is_among(long call, const long *calls, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (calls[i] == call)
            return true;
    return false;
}

/* After a stop the kernel resumes these, with what is left of their timeouts. Others return EINTR,
 * as epoll_wait does, or a short count, as a write to a pipe does. */
static bool resumes_unnoticed(long call)
{
    static const long calls[] = {
        NO_SYSTEM_CALL, SYS_futex,  SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll,
        SYS_pselect6,   SYS_wait4,  SYS_waitid,    SYS_rt_sigsuspend,   SYS_restart_syscall,
#ifdef __x86_64__
        SYS_poll,       SYS_select, SYS_pause,
#endif
    };
    return is_among(call, calls, COUNT_OF(calls));
}

/* A running thread that has not blocked lately is unlikely to be about to. */
static bool can_be_stopped(pid_t pid)
{
    struct blocked blocked;
    int64_t times_blocked = process_times_blocked(pid);
    if (!read_blocked(pid, &blocked))
        poll(NULL, 0, RUNNING_FOR_MS);
    if (read_blocked(pid, &blocked))
        return resumes_unnoticed(blocked.call) || process_state(pid) == 'T';
    return times_blocked == process_times_blocked(pid);
}

#if defined(__x86_64__)
/* If it entered such a call just as it was stopped, the call has done nothing, and can start over.
 */
static bool undo_interruption(struct user_regs_struct *registers)
{
    static const long calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_accept,          SYS_accept4,
        SYS_read,       SYS_readv,        SYS_recvfrom,        SYS_recvmsg,
        SYS_write,      SYS_writev,       SYS_sendto,          SYS_sendmsg};
    if ((long)registers->rax != -EINTR ||
        !is_among((long)registers->orig_rax, calls, COUNT_OF(calls)))
        return false;
    registers->rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    return true;
}

static void take_registers(struct native_thread *thread, const struct user_regs_struct *from)
{
    const uint64_t ordered[] = {from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi,
                                from->rbp, from->rsp, from->r8,  from->r9,  from->r10, from->r11,
                                from->r12, from->r13, from->r14, from->r15};
    memcpy(thread->registers, ordered, sizeof ordered);
    thread->pc = from->rip;
}
#else
/* The call's first argument is lost by now. */
static bool undo_interruption(struct user_regs_struct *registers)
{
    (void)registers;
    return false;
}

static void take_registers(struct native_thread *thread, const struct user_regs_struct *from)
{
    memcpy(thread->registers, from->regs, sizeof from->regs);
    thread->registers[STACK_REGISTER] = from->sp;
    thread->pc = from->pc;
}
#endif

static bool trace(int request, pid_t pid, long address, long data)
{
    return syscall(SYS_ptrace, (long)request, (long)pid, address, data) == 0;
}

/* PTRACE_SEIZE sends no signal, and leaves a stopped process stopped. Should we be killed, the
 * kernel lets the thread go; WNOWAIT sees to it that a signal which it was taking survives that. */
bool native_thread_stop(struct native_thread *thread, pid_t pid)
{
    struct user_regs_struct registers;
    struct iovec room = {&registers, sizeof registers};
    siginfo_t stop = {0};
    *thread = (struct native_thread){pid, .has_all_registers = true};
    if (!can_be_stopped(pid) || !trace(PTRACE_SEIZE, pid, 0, 0))
        return false;
    if (!trace(PTRACE_INTERRUPT, pid, 0, 0) ||
        waitid(P_PID, (id_t)pid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0)
        return false;
    bool is_read = trace(PTRACE_GETREGSET, pid, NT_PRSTATUS, (long)&room);
    if (is_read) {
        take_registers(thread, &registers);
        copy_stack(thread);
    }
    bool is_our_stop = stop.si_status == (SIGTRAP | PTRACE_EVENT_STOP << 8);
    if (is_read && is_our_stop && undo_interruption(&registers))
        trace(PTRACE_SETREGSET, pid, NT_PRSTATUS, (long)&room);
    trace(PTRACE_DETACH, pid, 0, stop.si_status >> 8 ? 0 : stop.si_status);
    return is_read;
}

/* Outer frames change seldom, so what lies beyond the copy can be read afterwards. */
bool native_thread_word(const struct native_thread *thread, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - thread->stack_start;
    if (offset >= thread->stack_size || thread->stack_size - offset < sizeof *word)
        return remote_read(thread->pid, address, word, sizeof *word);
    memcpy(word, thread->stack + offset, sizeof *word);
    return true;
}
