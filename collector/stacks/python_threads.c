#include "collector/stacks/python_threads.h"

#include <unistd.h>

#include "base/numbers.h"
#include "collector/stacks/process_tree.h"

#define MOST_INTERPRETERS 64
#define MOST_THREADS 4096
#define THREADS_LISTED_A_PASS 16 /* on average */
#define LONGEST_UNWRITTEN SECOND
#define LONGEST_PERIOD (10 * SECOND)
#define STANDING_STILL SECOND
#define READS_TO_JUDGE 100
#define LARGEST_TID (1 << 22)
#define PTHREAD_WORDS 256

void python_threads_init(struct python_threads *threads, const struct python_runtime *runtime,
                         unsigned flags)
{
    *threads = (struct python_threads){*runtime, flags, .own_pid = process_own_pid(runtime->pid)};
}

/* A pthread_t points at the C library's struct, which holds the kernel's id. Our own shows where,
 * and the job's main thread shows whether that holds there. */
static int64_t tid_in_pthread(pid_t pid, uint64_t pthread)
{
    static _Thread_local size_t index;
    static _Thread_local bool has_searched;
    pid_t words[PTHREAD_WORDS], tid;
    if (!has_searched && remote_read(getpid(), pthread_self(), words, sizeof words))
        for (tid = gettid(); index < PTHREAD_WORDS && words[index] != tid;)
            index++;
    has_searched = true;
    return remote_read(pid, pthread + index * sizeof tid, &tid, sizeof tid) ? tid : 0;
}

/* Python has the id from 3.11, but may keep the parent's after a fork. */
static int64_t tid_of(const struct python_threads *threads, uint64_t pthread, uint64_t told)
{
    int64_t tid =
        threads->pthreads_tell_tid ? tid_in_pthread(threads->runtime.pid, pthread) : (int64_t)told;
    return tid > 0 && tid <= LARGEST_TID
               ? tid
               : LARGEST_TID + 1 + (int64_t)(hash_mix(pthread, 0) % (INT32_MAX / 2));
}

static void write_held_back(const struct python_threads *threads, struct python_thread *thread,
                            struct stack_log *log)
{
    unsigned flags = threads->flags | (thread->trail.state == threads->lead ? STACK_IS_MAIN : 0);
    if (thread->seen > thread->written)
        stack_log_sample(log, thread->frame, thread->tid, flags, thread->written, thread->seen);
    thread->written = thread->seen;
}

static void forget(const struct python_threads *threads, struct python_thread *thread,
                   struct stack_log *log)
{
    write_held_back(threads, thread, log);
    VEC_FREE(thread->trail.route);
    VEC_FREE(thread->trail.frames);
}

static struct python_thread *find_thread(const struct python_threads *threads, uint64_t state)
{
    size_t index = VEC_PARTITION(thread, threads->list, thread->trail.state < state);
    return index < threads->list.count && threads->list.items[index].trail.state == state
               ? &threads->list.items[index]
               : NULL;
}

static int by_state(const void *a, const void *b)
{
    return COMPARE(((const struct python_thread *)a)->trail.state,
                   ((const struct python_thread *)b)->trail.state);
}

/* Newest first, so the main thread of the main interpreter comes last. False if a thread that
 * ended meanwhile broke the chain. */
static bool read_list(struct python_threads *threads, struct pass *pass, thread_vec *list)
{
    const struct python_layout *layout = &threads->runtime.layout;
    struct snapshot *snapshot = &pass->reader.snapshot;
    size_t count = 0;
    snapshot_begin(snapshot, threads->runtime.pid, &threads->route);
    uint64_t interpreter =
        snapshot_pointer(snapshot, threads->runtime.address + layout->runtime_interpreters);
    for (int left = MOST_INTERPRETERS; interpreter && left; left--) {
        uint64_t state = snapshot_pointer(snapshot, interpreter + layout->interpreter_threads);
        for (uint64_t landmark = 0; state;
             state = snapshot_pointer(snapshot, state + layout->thread_next)) {
            if (chain_loops(state, ++count, &landmark) ||
                snapshot_pointer(snapshot, state + layout->thread_interpreter) != interpreter)
                return false;
            list->count -= list->count == MOST_THREADS;
            VEC_PUSH(*list, (struct python_thread){.trail = {state, .interpreter = interpreter}});
        }
        interpreter = snapshot_pointer(snapshot, interpreter + layout->interpreter_next);
    }
    threads->passes_to_listing = count / THREADS_LISTED_A_PASS;
    if (count > MOST_THREADS)
        stack_log_note(&pass->log, NOTE_TOO_MANY_TASKS,
                       xformat("only %d Python threads have their stacks sampled.", MOST_THREADS));
    return !snapshot->failed;
}

static void take_as_main(struct python_threads *threads, const struct thread_trail *oldest)
{
    const struct python_runtime *runtime = &threads->runtime;
    uint64_t pthread = remote_pointer(runtime->pid, oldest->state + runtime->layout.thread_pthread);
    threads->main = oldest->state;
    threads->pthreads_tell_tid = tid_in_pthread(runtime->pid, pthread) == threads->own_pid;
    threads->gil = runtime->layout.minor <= 11
                       ? runtime->address + runtime->layout.gil
                       : remote_pointer(runtime->pid, oldest->interpreter + runtime->layout.gil);
}

static void update_list(struct python_threads *threads, struct pass *pass)
{
    thread_vec list = {0};
    bool is_whole = read_list(threads, pass, &list);
    struct thread_trail oldest = list.count ? VEC_LAST(list).trail : (struct thread_trail){0};
    /* A broken chain may also seem to end early, so a change of the main thread must show twice. */
    bool is_sure =
        !threads->main || oldest.state == threads->main || oldest.state == threads->oldest;
    threads->oldest = oldest.state;
    if (!is_whole || !is_sure) {
        threads->passes_to_listing = list.count / THREADS_LISTED_A_PASS;
        VEC_FREE(list);
        return;
    }
    VEC_SORT(list, by_state);
    VEC_EACH (thread, list) {
        struct python_thread *known = find_thread(threads, thread->trail.state);
        if (known && known->trail.interpreter == thread->trail.interpreter) {
            *thread = *known;
            *known = (struct python_thread){.trail.state = thread->trail.state};
        }
    }
    VEC_EACH (thread, threads->list)
        forget(threads, thread, &pass->log);
    VEC_FREE(threads->list);
    threads->list = list;
    /* Until it has run Python code, it may not be set up. */
    const struct python_thread *main = find_thread(threads, threads->main);
    if (oldest.state && (oldest.state != threads->main || !main || !main->frame))
        take_as_main(threads, &oldest);
}

/* 0 if the thread is in no Python code, or could not be read. */
static uint32_t read_stack(struct python_threads *threads, struct python_thread *thread,
                           struct pass *pass, bool *failed)
{
    size_t unchanged, depth = thread->trail.frames.count;
    *failed = !frame_reader_read(&pass->reader, &threads->runtime, &thread->trail, &unchanged);
    if (*failed || !thread->trail.frames.count)
        return 0;
    if (unchanged != depth || depth != thread->trail.frames.count)
        thread->since = pass->now;
    code_cache_name(&threads->codes, &threads->runtime, &thread->trail.frames, unchanged, pass->now,
                    &pass->named);
    *failed = !pass->named.count;
    return stack_log_define(&pass->log, &pass->named, false,
                            pass->now - thread->since >= STANDING_STILL, pass->now);
}

static void judge_reads(struct python_threads *threads, bool failed, struct stack_log *log)
{
    threads->main_failures += failed;
    if (++threads->main_reads < READS_TO_JUDGE)
        return;
    if (threads->main_failures > READS_TO_JUDGE / 4)
        stack_log_note(log, NOTE_TORN,
                       xformat("%d%% of the stack samples could not be read: this build of Python "
                               "3.%d may be an unusual one.",
                               (int)(100 * threads->main_failures / READS_TO_JUDGE),
                               threads->runtime.layout.minor));
    threads->main_reads = threads->main_failures = 0;
}

/* Only the rank's main thread and the GIL's holder are written each time, changed or not. */
static void sample(struct python_threads *threads, struct python_thread *thread, struct pass *pass,
                   unsigned flags, int64_t start)
{
    const struct frame_reader *reader = &pass->reader;
    int64_t now = pass->now, tid = thread->tid;
    bool failed;
    uint32_t frame = read_stack(threads, thread, pass, &failed);
    if (flags & STACK_IS_MAIN)
        judge_reads(threads, failed, &pass->log);
    /* A new thread may take both the state and the pthread_t of one that has ended. */
    if (frame && (thread->since == now || reader->pthread != thread->pthread))
        tid = tid_of(threads, reader->pthread, reader->tid);
    flags |= threads->flags;
    if (frame != thread->frame || tid != thread->tid || start > thread->seen ||
        flags & STACK_HOLDS_GIL || flags == STACK_IS_MAIN) {
        write_held_back(threads, thread, &pass->log);
        stack_log_sample(&pass->log, frame, tid, flags, start, now);
        thread->written = now;
    }
    thread->frame = frame;
    thread->pthread = frame ? reader->pthread : 0;
    thread->tid = tid;
    thread->seen = now;
    if (now - thread->written >= LONGEST_UNWRITTEN)
        write_held_back(threads, thread, &pass->log);
}

static uint64_t gil_holder(const struct python_threads *threads)
{
    const struct python_layout *layout = &threads->runtime.layout;
    char gil[LARGEST_HEAD];
    bool is_read = remote_read(threads->runtime.pid, threads->gil, gil, sizeof gil);
    return is_read && (int32_t)load_word(gil + layout->gil_locked) > 0
               ? load_word(gil + layout->gil_holder)
               : 0;
}

/* The holder may have started since the threads were listed. */
static struct python_thread *find_holder(struct python_threads *threads, uint64_t state,
                                         uint64_t interpreter)
{
    if (!find_thread(threads, state) && threads->list.count < MOST_THREADS) {
        VEC_PUSH(threads->list,
                 (struct python_thread){.trail = {state, .interpreter = interpreter}});
        VEC_SORT(threads->list, by_state);
    }
    return find_thread(threads, state);
}

/* Under Ray Train, for one, the first thread only waits while another trains. */
static struct python_thread *choose_lead(struct python_threads *threads, struct stack_log *log)
{
    struct python_thread *old = find_thread(threads, threads->lead), *lead = NULL;
    int64_t tid = threads->training_tid == threads->own_pid ? 0 : threads->training_tid;
    for (size_t i = 0; tid && !lead && i < threads->list.count; i++)
        if (threads->list.items[i].tid == tid)
            lead = &threads->list.items[i];
    lead = lead ? lead : find_thread(threads, threads->main);
    if (lead && lead != old) {
        if (old)
            write_held_back(threads, old, log);
        write_held_back(threads, lead, log);
        threads->lead = lead->trail.state;
    }
    return lead;
}

bool python_threads_sample(struct python_threads *threads, struct pass *pass, int64_t start)
{
    if (threads->passes_to_listing-- == 0)
        update_list(threads, pass);
    struct python_thread *main = choose_lead(threads, &pass->log);
    if (!main)
        return false;
    uint64_t holder = gil_holder(threads);
    sample(threads, main, pass, STACK_IS_MAIN | (holder == threads->lead ? STACK_HOLDS_GIL : 0),
           start);
    bool is_in_python = main->trail.frames.count;
    struct python_thread *other = holder && holder != threads->lead
                                      ? find_holder(threads, holder, main->trail.interpreter)
                                      : NULL;
    if (other)
        sample(threads, other, pass, STACK_HOLDS_GIL, start);
    return is_in_python;
}

bool python_threads_sample_next(struct python_threads *threads, struct pass *pass, int64_t start)
{
    for (size_t left = threads->list.count; left; left--) {
        struct python_thread *thread = &threads->list.items[threads->turn++ % threads->list.count];
        if (thread->seen == pass->now)
            continue;
        bool follows_on = pass->now - thread->seen <= LONGEST_PERIOD;
        sample(threads, thread, pass, 0, thread->seen && follows_on ? thread->seen : start);
        return true;
    }
    return false;
}

void python_threads_free(struct python_threads *threads, struct pass *pass)
{
    VEC_EACH (thread, threads->list)
        forget(threads, thread, &pass->log);
    VEC_FREE(threads->list);
    VEC_FREE(threads->route);
    code_cache_free(&threads->codes);
    *threads = (struct python_threads){0};
}
