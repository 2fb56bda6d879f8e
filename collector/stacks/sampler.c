#include "collector/stacks/sampler.h"

#include <stdatomic.h>

#include "base/numbers.h"
#include "collector/stacks/native_watch.h"
#include "collector/stacks/target.h"

#define MOST_FRAMES 400000
#define FILE_BYTES_A_FRAME 256 /* with drop_oldest, each eighth of the limit may need them all */
#define MOST_WORKERS 1024
#define LONGEST_WORKER_PERIOD (10 * SECOND)
#define STOP_PATIENCE SECOND

/* Other threads and workers take turns, so that a pass costs little however many there are. */
#define THREADS_A_PASS 24
#define PASSES_A_THREAD 4 /* between its turns, where there are enough threads */
#define WORKERS_A_PASS 4
#define CREDIT_A_PASS (100 * MICROSECOND) /* of processor time, for each of the two */
#define MOST_CREDIT (20 * CREDIT_A_PASS)
/* Getting to know a process is dear. It comes out of a reserve, so the others keep their turns. */
#define RESERVE_A_PASS (50 * MICROSECOND)
#define MOST_RESERVE (50 * MILLISECOND)

struct sampler {
    pid_t pid;
    int64_t interval;
    pthread_t thread;
    pthread_cond_t wake;
    bool must_stop; /* under `lock` */
    _Atomic int64_t last_progress, training_thread;
    /* The rest is the thread's. */
    int64_t due;
    struct pass pass;
    struct target *rank;
    VEC(struct target *) workers;
    size_t turn;
    struct native_watch native;
    int64_t last_in_python;
    int64_t thread_credit, worker_credit, reserve_used;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(struct sampler *) samplers;

static bool is_a_rank(pid_t pid)
{
    bool found = false;
    pthread_mutex_lock(&lock);
    VEC_EACH (sampler, samplers)
        found |= (*sampler)->pid == pid;
    pthread_mutex_unlock(&lock);
    return found;
}

static int64_t processor_time(void)
{
    return clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void adopt_children(struct sampler *sampler, struct target *parent)
{
    int_vec children = {0};
    target_search(parent, sampler->pass.now, &children);
    VEC_EACH (child, children) {
        bool is_known = false;
        VEC_EACH (worker, sampler->workers)
            is_known |= (*worker)->pid == *child;
        if (is_known || is_a_rank(*child))
            continue;
        if (sampler->workers.count < MOST_WORKERS)
            VEC_PUSH(sampler->workers, target_new(*child, parent, sampler->pass.now));
        else
            stack_log_note(&sampler->pass.log, NOTE_TOO_MANY_TASKS,
                           xformat("only %d of the rank's child processes have their stacks "
                                   "sampled.",
                                   MOST_WORKERS));
    }
    VEC_FREE(children);
}

/* False if it is a worker no longer. */
static bool sample_worker(struct sampler *sampler, struct target *worker, int64_t start)
{
    struct pass *pass = &sampler->pass;
    if (is_a_rank(worker->pid))
        return false;
    target_follow(worker, pass);
    if (worker->state == TARGET_PYTHON) {
        if (worker->sampled && pass->now - worker->sampled <= LONGEST_WORKER_PERIOD)
            start = worker->sampled;
        python_threads_sample(&worker->threads, pass, start);
        python_threads_sample_next(&worker->threads, pass, start);
    }
    worker->sampled = pass->now;
    if (worker->state != TARGET_GONE)
        adopt_children(sampler, worker);
    return worker->state != TARGET_GONE;
}

static int64_t deadline_by(int64_t credit)
{
    return processor_time() + min64(credit + CREDIT_A_PASS, MOST_CREDIT);
}

static void sample_workers(struct sampler *sampler, int64_t start)
{
    __auto_type workers = &sampler->workers;
    int64_t deadline = deadline_by(sampler->worker_credit);
    sampler->reserve_used = max64(sampler->reserve_used - RESERVE_A_PASS, 0);
    int64_t clock = processor_time();
    for (int left = WORKERS_A_PASS; left && workers->count && clock < deadline; left--) {
        size_t index = sampler->turn % workers->count;
        struct target *worker = workers->items[index];
        if (worker->sampled == sampler->pass.now)
            break;
        bool is_new = !worker->threads.main, stays = sample_worker(sampler, worker, start);
        int64_t cost = processor_time() - clock;
        int64_t relief = is_new ? min64(cost, MOST_RESERVE - sampler->reserve_used) : 0;
        sampler->reserve_used += relief;
        deadline += relief;
        clock += cost;
        sampler->turn = index + stays;
        if (!stays) {
            VEC_KEEP(other, *workers, *other != worker);
            target_free(worker, &sampler->pass);
        }
    }
    sampler->worker_credit = deadline - clock;
}

static void sample_other_threads(struct sampler *sampler, int64_t start)
{
    int64_t deadline = deadline_by(sampler->thread_credit);
    struct python_threads *threads = &sampler->rank->threads;
    int64_t left = min64((int64_t)threads->list.count / PASSES_A_THREAD + 1, THREADS_A_PASS);
    for (; left && processor_time() < deadline; left--)
        if (!python_threads_sample_next(threads, &sampler->pass, start))
            break;
    sampler->thread_credit = deadline - processor_time();
}

static void take_pass(struct sampler *sampler)
{
    struct pass *pass = &sampler->pass;
    struct target *rank = sampler->rank;
    /* Whole microseconds, so that periods meet. */
    pass->now = monotonic_ns() / MICROSECOND * MICROSECOND;
    /* If we were held up for long, what the job did meanwhile is not known. */
    int64_t start = max64(rank->sampled, pass->now - 5 * sampler->interval);
    rank->sampled = pass->now;
    target_follow(rank, pass);
    if (rank->state == TARGET_PYTHON) {
        rank->threads.training_tid = sampler->training_thread;
        if (python_threads_sample(&rank->threads, pass, start))
            sampler->last_in_python = pass->now;
        sample_other_threads(sampler, start);
    }
    /* The native stack of an interpreter would only show the interpreter. */
    if (rank->state == TARGET_UNKNOWN_PYTHON || rank->state == TARGET_FORBIDDEN_PYTHON)
        sampler->last_in_python = pass->now;
    if (rank->state != TARGET_GONE) {
        native_watch_advance(&sampler->native, rank->pid,
                             max64(sampler->last_progress, sampler->last_in_python), pass->now,
                             &pass->log);
        adopt_children(sampler, rank);
    }
    sample_workers(sampler, start);
}

/* The intervals are random, since steps are periodic, and differ from rank to rank. */
static bool wait_for_pass(struct sampler *sampler)
{
    int64_t now = monotonic_ns();
    uint64_t random = hash_mix(hash_mix((uint64_t)now, (uint64_t)sampler->pid), (uint64_t)now);
    /* A late pass does not put off the next, unless it was very late. */
    int64_t due = max64(sampler->due, now - sampler->interval / 4) + sampler->interval / 2 +
                  (int64_t)(random % (uint64_t)sampler->interval);
    sampler->due = due;
    struct timespec time = {due / SECOND, due % SECOND};
    pthread_mutex_lock(&lock);
    while (!sampler->must_stop && pthread_cond_timedwait(&sampler->wake, &lock, &time) == 0)
        continue;
    bool goes_on = !sampler->must_stop;
    pthread_mutex_unlock(&lock);
    return goes_on;
}

static void *keep_sampling(void *context)
{
    struct sampler *sampler = context;
    struct pass *pass = &sampler->pass;
    pthread_setname_np(pthread_self(), "stacks");
    sampler->rank = target_new(sampler->pid, NULL, monotonic_ns());
    sampler->rank->sampled = monotonic_ns();
    while (wait_for_pass(sampler))
        take_pass(sampler);
    native_watch_stop(&sampler->native);
    target_free(sampler->rank, pass);
    VEC_EACH (worker, sampler->workers)
        target_free(*worker, pass);
    VEC_FREE(sampler->workers);
    frame_reader_free(&pass->reader);
    VEC_FREE(pass->named);
    return NULL;
}

struct sampler *sampler_start(pid_t pid, const struct record_config *config)
{
    if (!config->stack_hz)
        return NULL;
    struct sampler *sampler = xcalloc(1, sizeof *sampler);
    sampler->pid = pid;
    sampler->interval = SECOND / config->stack_hz;
    sampler->last_progress = monotonic_ns();
    int64_t room =
        config->drop_oldest ? (config->max_file_mb << 20) / FILE_BYTES_A_FRAME : INT64_MAX;
    stack_log_init(&sampler->pass.log, (size_t)min64(room, MOST_FRAMES));
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&sampler->wake, &attributes);
    int error = pthread_create(&sampler->thread, NULL, keep_sampling, sampler);
    if (error) {
        say("stacks are not recorded: cannot start a thread: %s", strerror(error));
        free(sampler);
        return NULL;
    }
    pthread_mutex_lock(&lock);
    VEC_PUSH(samplers, sampler);
    pthread_mutex_unlock(&lock);
    return sampler;
}

void sampler_follow_thread(struct sampler *sampler, int64_t tid)
{
    sampler->training_thread = tid;
}

void sampler_collect(struct sampler *sampler, int64_t last_progress,
                     void (*accept)(void *context, struct record *record), void *context)
{
    sampler->last_progress = last_progress;
    stack_log_collect(&sampler->pass.log, accept, context);
}

void sampler_stop(struct sampler *sampler)
{
    pthread_mutex_lock(&lock);
    VEC_KEEP(other, samplers, *other != sampler);
    sampler->must_stop = true;
    pthread_cond_signal(&sampler->wake);
    pthread_mutex_unlock(&lock);
    /* A read waits while a driver holds the job's memory locked, which may be for ever. */
    int64_t due = clock_now_ns(CLOCK_REALTIME) + STOP_PATIENCE;
    if (pthread_timedjoin_np(sampler->thread, NULL, &(struct timespec){due / SECOND, due % SECOND}))
        return;
    stack_log_free(&sampler->pass.log);
    free(sampler);
}
