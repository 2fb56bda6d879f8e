#include "collector/gpu/cupti.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>

#include "collector/gpu/cupti_buffers.h"
#include "collector/gpu/cupti_library.h"
#include "collector/gpu/cupti_tracing.h"
#include "collector/gpu/devices.h"
#include "collector/gpu/nccl_emit.h"
#include "collector/inject/definitions.h"
#include "collector/inject/hook.h"
#include "collector/inject/session.h"

#define FLUSH_INTERVAL (250 * MILLISECOND)
#define DEFAULT_STALL_FLUSH_S 5
/* The GPU works off its queue after the host's last call, and a flush shows a hang only if it has
 * stood still since. There is no second chance: force hands each record over for good. */
#define SOONEST_FORCED_FLUSH (SHORTEST_STALL_NS + 500 * MILLISECOND)
#define MAX_DOUBLINGS 3
#define MAX_OPERATIONS_IN_BUFFER 200000 /* with two hundred fused into each kernel */
#define MAX_FLUSHES_WHILE_OFF 40
#define FLUSH_TIMEOUT_MS 200
/* CUPTI may never answer when the GPU is wedged, and the job must still be able to go on. */
#define STOP_TIMEOUT_MS 5000

#define HANDED_OVER                                                                                \
    "kernels are not recorded from the time that torch.profiler started: CUPTI serves one tool "   \
    "at a time."

enum state {
    CUDA_NOT_STARTED,
    LEFT_TO_PROFILER, /* before CUDA started */
    NO_LIBRARY_YET,
    RUNNING,
    STOPPED
};

enum request {
    KEEP_FLUSHING,
    FINISH,
    FINISH_AND_RELEASE
};

static pthread_mutex_t state_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum state state;
static struct cupti_api api;
static void *subscriber;
static sem_t wake;
static _Atomic enum request request;
static _Atomic bool forcing, finished;
static _Atomic int64_t device_records, flushes;

static void take_buffer(void *context, uint32_t stream, uint8_t *bytes, size_t size, size_t used)
{
    (void)context, (void)stream, (void)size;
    struct cupti_batch batch = {bytes, used, .forced = forcing};
    if (!cupti_buffers_look_up(&batch))
        return;
    int saved_errno = errno;
    if (used)
        device_records += cupti_records_decode(&api, &batch);
    cupti_buffers_release(bytes);
    errno = saved_errno;
}

enum flush_kind {
    UNFORCED,
    FORCED,
    FORCED_AND_LAST /* the GPU goes on unseen, so what is unfinished shows nothing */
};

static void flush(enum flush_kind kind)
{
    int64_t time = monotonic_ns();
    forcing = kind == FORCED;
    api.flush_all(kind == UNFORCED ? 0 : FLUSH_FORCED);
    if (atomic_exchange(&forcing, false))
        cupti_records_end_forced(time);
    size_t dropped = 0;
    struct ring *ring = session_ring;
    if (ring && api.count_dropped && api.count_dropped(NULL, 0, &dropped) == RESULT_OK)
        ring->lost[LOSS_CUPTI_DROPPED] += dropped;
    devices_announce();
    flushes++;
}

struct stall_watch {
    int64_t limit, progress, since, forced_at, idle_since;
    int times_forced;
    int64_t buffer_moves, operations, samples;
    int64_t traced_operations, flushes_while_off; /* since a buffer last moved */
};

/* Force costs the times of whatever has not finished, and on a busy GPU something always has not.
 * So it is used only once nothing has moved for long, and only once for each collective. */
static bool has_stalled(struct stall_watch *watch)
{
    int64_t now = monotonic_ns(), operations = nccl_operation_count();
    int64_t progress = operations + device_records;
    if (progress != watch->progress || cupti_buffers_out() == 0) {
        watch->progress = progress;
        watch->since = now;
    }
    /* A job that went on after the last time has long steps or long pauses. */
    int64_t limit = watch->limit << min64(watch->times_forced, MAX_DOUBLINGS);
    /* NCCL does not report the replays of graphs. */
    int64_t collectives = operations ? operations + cupti_records_graph_kernels() : 0;
    if (now - watch->since < max64(limit, SOONEST_FORCED_FLUSH) || collectives == watch->forced_at)
        return false;
    watch->forced_at = collectives;
    watch->times_forced++;
    return true;
}

/* Only this tells a rank that has launched nothing from one whose hung kernel is held back. */
static void note_if_idle(struct stall_watch *watch)
{
    int64_t now = monotonic_ns();
    struct ring *ring = session_ring;
    if (cupti_buffers_moves() != watch->buffer_moves || cupti_buffers_out() ||
        !cupti_tracing_is_on()) {
        watch->idle_since = now;
    } else if (now - watch->idle_since >= SECOND && ring && nccl_operation_count()) {
        ring_write(ring, RECORD_GPU_IDLE, now, NULL, 0, NULL, 0);
        watch->idle_since = now;
    }
}

/* A tool that registers its own buffers gets our records, and our flushes and switching would
 * disturb it. It shows by no buffer coming back: for more operations than one can hold, or for long
 * after a sample while the job goes on. */
static bool lost_to_other_tool(struct stall_watch *watch)
{
    int64_t moves = cupti_buffers_moves(), operations = nccl_operation_count();
    if (moves != watch->buffer_moves)
        watch->traced_operations = watch->flushes_while_off = 0;
    else if (cupti_tracing_is_on())
        watch->traced_operations += operations - watch->operations;
    else if (operations > watch->operations && cupti_tracing_samples() > watch->samples)
        watch->flushes_while_off++;
    watch->samples = moves != watch->buffer_moves ? cupti_tracing_samples() + cupti_tracing_is_on()
                                                  : watch->samples;
    watch->buffer_moves = moves;
    watch->operations = operations;
    return watch->traced_operations > MAX_OPERATIONS_IN_BUFFER ||
           watch->flushes_while_off > MAX_FLUSHES_WHILE_OFF;
}

static void unsubscribe(void)
{
    if (subscriber && api.unsubscribe)
        api.unsubscribe(subscriber);
}

static void *keep_flushing(void *unused)
{
    const char *setting = getenv(STALL_FLUSH_VARIABLE);
    struct stall_watch watch = {
        .limit = (setting ? strtol(setting, NULL, 10) : DEFAULT_STALL_FLUSH_S) * SECOND};
    while (request == KEEP_FLUSHING) {
        /* At multiples of the wall clock, so that ranks which sample by it switch together. */
        int64_t until = (clock_now_ns(CLOCK_REALTIME) / FLUSH_INTERVAL + 1) * FLUSH_INTERVAL;
        sem_timedwait(&wake, &(struct timespec){until / SECOND, until % SECOND});
        cupti_tracing_follow_plan(monotonic_ns());
        flush(UNFORCED);
        if (has_stalled(&watch))
            flush(FORCED);
        note_if_idle(&watch);
        if (lost_to_other_tool(&watch)) {
            definitions_warn("kernel records stop: another tool has taken CUPTI over.");
            cupti_tracing_stop(false);
            state = STOPPED;
            finished = true;
            return unused;
        }
    }
    cupti_tracing_stop(request == FINISH_AND_RELEASE);
    flush(request == FINISH ? FORCED : FORCED_AND_LAST);
    if (request == FINISH_AND_RELEASE)
        unsubscribe();
    finished = true;
    return unused;
}

static void stop(enum request how)
{
    request = how;
    sem_post(&wake);
    for (int waited = 0; !finished && waited < STOP_TIMEOUT_MS; waited++)
        poll(NULL, 0, 1);
}

static void finish_at_exit(void)
{
    int saved_errno = errno;
    if (atomic_exchange(&state, STOPPED) == RUNNING)
        stop(FINISH);
    errno = saved_errno;
}

/* A forked child has neither our thread nor a working CUDA. */
static void forget_after_fork(void)
{
    state_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    cupti_tracing_stop(false);
    state = STOPPED;
}

static bool start_thread(void)
{
    /* The job's signals are for its own threads. */
    sigset_t all, original;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &original);
    pthread_t thread;
    bool started =
        sem_init(&wake, 0, 0) == 0 && !pthread_create(&thread, NULL, keep_flushing, NULL);
    pthread_sigmask(SIG_SETMASK, &original, NULL);
    if (started) {
        pthread_setname_np(thread, "ddptrace-flush");
        pthread_detach(thread);
    }
    return started;
}

static void ignore_callback(void *user, int domain, uint32_t id, const void *data)
{
    (void)user, (void)domain, (void)id, (void)data;
}

static bool enable_all(void)
{
    /* Subscribing is how tools find out about each other. */
    int result = api.subscribe(&subscriber, ignore_callback, NULL);
    if (result == RESULT_OTHER_SUBSCRIBER) {
        definitions_warn(
            "kernels are not recorded: another tool has CUPTI, such as Nsight, a debugger "
            "or torch.profiler.");
        return false;
    }
    if (api.set_thread_id_type)
        api.set_thread_id_type(THREAD_IDS_OF_SYSTEM);
    result = api.register_callbacks(cupti_buffers_give, take_buffer);
    if (result == RESULT_OK)
        result = cupti_tracing_start(&api);
    if (result != RESULT_OK) {
        definitions_warn("kernels are not recorded: CUPTI refuses with error %d; `ddptrace doctor` "
                         "may say why.",
                         result);
        unsubscribe();
        return false;
    }
    return true;
}

static enum state start(void)
{
    void *library = cupti_library_open();
    if (!library) {
        definitions_warn(
            "CUDA started with no libcupti in the process, so kernels are not recorded "
            "until PyTorch is imported; the config's cupti_library can name one.");
        return NO_LIBRARY_YET;
    }
    if (!cupti_buffers_prepare()) {
        definitions_warn("kernels are not recorded: there is no memory for CUPTI's buffers.");
        return STOPPED;
    }
    if (!cupti_library_bind(library, &api) || !enable_all())
        return STOPPED;
    if (!start_thread()) {
        definitions_warn("kernels are not recorded: no thread could be started.");
        cupti_tracing_stop(true);
        unsubscribe();
        return STOPPED;
    }
    atexit(finish_at_exit);
    pthread_atfork(NULL, NULL, forget_after_fork);
    cupti_tracing_follow_plan(monotonic_ns());
    return RUNNING;
}

static void start_if(enum state expected)
{
    int saved_errno = errno;
    pthread_mutex_lock(&state_lock);
    if (state == expected && session_has_recorder())
        state = start();
    pthread_mutex_unlock(&state_lock);
    errno = saved_errno;
}

EXPORT int InitializeInjection(void);
int InitializeInjection(void)
{
    /* Only through Python or MPI could it still tell a rank of its own. */
    if (!is_python() && !object_named("libmpi").name)
        session_join_as_launched();
    start_if(CUDA_NOT_STARTED);
    if (state == LEFT_TO_PROFILER)
        definitions_warn(HANDED_OVER);
    return 1;
}

/* The driver loads one tool, so ours may never be started. */
__attribute__((constructor)) static void note_other_tool(void)
{
    const char *tool = getenv("CUDA_INJECTION64_PATH");
    if (tool && tool[0] && !strstr(tool, LIBRARY_NAME))
        definitions_warn("kernels are not recorded: CUDA_INJECTION64_PATH belongs to another tool, "
                         "such as Nsight (%.200s).",
                         basename(tool));
}

void cupti_look_again(void)
{
    start_if(NO_LIBRARY_YET);
}

void cupti_hand_over(void)
{
    int saved_errno = errno;
    pthread_mutex_lock(&state_lock);
    enum state before = state;
    state = before <= LEFT_TO_PROFILER ? LEFT_TO_PROFILER : STOPPED;
    if (before == RUNNING)
        stop(FINISH_AND_RELEASE);
    if (before == RUNNING || before == NO_LIBRARY_YET)
        definitions_warn(HANDED_OVER);
    pthread_mutex_unlock(&state_lock);
    errno = saved_errno;
}

void cupti_flush_now(void)
{
    if (state != RUNNING || cupti_buffers_out() == 0)
        return;
    int saved_errno = errno;
    /* The first may have been under way already. */
    int64_t enough = flushes + 2;
    sem_post(&wake);
    sem_post(&wake);
    for (int waited = 0; flushes < enough && waited < FLUSH_TIMEOUT_MS; waited++)
        poll(NULL, 0, 1);
    errno = saved_errno;
}
