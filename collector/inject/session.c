#include "collector/inject/session.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

#include "collector/inject/definitions.h"
#include "collector/inject/hook.h"

/* The job waits no longer than this for a recorder that is stuck, and then runs unrecorded. */
#define REPLY_TIMEOUT_SECONDS 5
#define POPULATE_FOR_WRITING 23 /* MADV_POPULATE_WRITE, of Linux 5.14, which older headers lack */

struct ring *_Atomic session_ring;

static pthread_mutex_t join_lock = PTHREAD_MUTEX_INITIALIZER;
static char channel_name[sizeof(struct sockaddr_un)];
static _Atomic int rank = -1, world_size = -1;
static _Atomic int64_t joins, join_time;
static _Atomic bool may_join_as_launched = true;
static _Atomic int seen_libraries;
static bool rank_is_assumed;
static pid_t joined_pid, reader_pid;
static THREAD_LOCAL int64_t thread_id;

bool session_has_recorder(void)
{
    return channel_name[0];
}

static int connect_to_recorder(int flags)
{
    struct sockaddr_un address;
    socklen_t length = channel_address(channel_name, &address);
    struct timeval timeout = {.tv_sec = REPLY_TIMEOUT_SECONDS};
    int link = channel_name[0] ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0) : -1;
    if (link < 0)
        return -1;
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    if (TEMP_FAILURE_RETRY(connect(link, (struct sockaddr *)&address, length)) == 0)
        return link;
    close(link);
    return -1;
}

static bool exchange(int link, const struct channel_request *request, size_t text_length,
                     struct channel_reply *reply)
{
    size_t size = offsetof(struct channel_request, text) + text_length;
    if (TEMP_FAILURE_RETRY(send(link, request, size, MSG_NOSIGNAL)) != (ssize_t)size)
        return false;
    /* A signal restarts the timeout, so a job with a fast timer needs a deadline of its own. */
    int64_t deadline = monotonic_ns() + REPLY_TIMEOUT_SECONDS * SECOND;
    ssize_t received;
    do
        received = recv(link, reply, sizeof *reply, 0);
    while (received < 0 && errno == EINTR && monotonic_ns() < deadline);
    return received == sizeof *reply;
}

/* A time namespace or libfaketime around the command gives it a clock of its own. */
static bool compare_clocks(int link, struct channel_request *request)
{
    request->kind = CHANNEL_CLOCK;
    request->clock_error = INT64_MAX;
    request->epoch = wall_clock_epoch();
    for (int i = 0; i < CHANNEL_CLOCK_EXCHANGES; i++) {
        struct channel_reply reply;
        int64_t sent = monotonic_ns();
        if (!exchange(link, request, 0, &reply))
            return false;
        int64_t error = (monotonic_ns() - sent + 1) / 2;
        if (error < request->clock_error) {
            request->clock_error = error;
            request->clock_offset = sent + error - reply.value;
        }
    }
    return true;
}

/* NCCL's settings, and what the recorder needs to tell this job from others. */
static size_t copy_environment(char *out, size_t size)
{
    static const char *const prefixes[] = {"NCCL_",
                                           "RANK=",
                                           "WORLD_SIZE=",
                                           "MASTER_PORT=",
                                           "TORCHELASTIC_RUN_ID=",
                                           "PMI_",
                                           "MPI_LOCALNRANKS=",
                                           "PMIX_NAMESPACE=",
                                           "OMPI_COMM_WORLD_",
                                           "OMPI_MCA_orte_precondition_transports=",
                                           "SLURM_JOB_ID=",
                                           "SLURM_STEP_ID=",
                                           "SLURM_STEP_NUM_TASKS=",
                                           "SLURM_PROCID=",
                                           "SLURM_RESTART_COUNT="};
    size_t used = 0;
    for (char **entry = environ; entry && *entry; entry++) {
        size_t length = strlen(*entry) + 1;
        for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++) {
            if (strncmp(*entry, prefixes[i], strlen(prefixes[i])) == 0 && used + length <= size &&
                !strstr(*entry, LIBRARY_NAME)) {
                memcpy(out + used, *entry, length);
                used += length;
            }
        }
    }
    return used;
}

static struct ring *request_ring(int as_rank, int of_world_size, struct channel_reply *reply)
{
    static struct channel_request request; /* too large for a small thread's stack */
    request.version = CHANNEL_VERSION;
    request.rank = as_rank;
    request.world_size = of_world_size;
    void *memory = NULL;
    int link = connect_to_recorder(0);
    if (link < 0)
        return NULL;
    if (compare_clocks(link, &request)) {
        request.kind = CHANNEL_JOIN;
        size_t size = copy_environment(request.text, sizeof request.text);
        if (exchange(link, &request, size, reply) && reply->value >= 0)
            memory = shmat((int)reply->value, NULL, 0);
    }
    close(link); /* tells the recorder that we have attached, or never will */
    if (!memory || (intptr_t)memory == -1)
        return NULL;
    /* Now, and not by a page fault in every few dozen records. */
    struct ring *ring = memory;
    madvise(ring, sizeof *ring + ring->capacity * sizeof *ring->data, POPULATE_FOR_WRITING);
    return ring;
}

static void note_exit_status(int status, void *unused)
{
    (void)unused;
    struct ring *ring = session_ring;
    if (ring && getpid() == joined_pid)
        ring->exit_status = status & 0xff;
}

static void move_to(struct ring *ring)
{
    if (joins++ == 0)
        on_exit(note_exit_status, NULL);
    joined_pid = getpid();
    join_time = monotonic_ns();
    struct ring *old = atomic_exchange(&session_ring, ring);
    if (old)
        old->abandoned = true; /* stays mapped: other threads may still be writing */
    definitions_rewrite();
}

static bool join(int as_rank, int of_world_size)
{
    int saved_errno = errno;
    pthread_mutex_lock(&join_lock);
    if (!session_ring ||
        (as_rank >= 0 && (rank_is_assumed || as_rank != rank || of_world_size != world_size))) {
        rank_is_assumed = as_rank < 0;
        struct channel_reply reply = {.rank = -1, .world_size = -1};
        struct ring *ring = request_ring(as_rank, of_world_size, &reply);
        rank = reply.rank;
        world_size = reply.world_size;
        if (reply.value != KEEP_RING)
            move_to(ring);
    }
    pthread_mutex_unlock(&join_lock);
    errno = saved_errno;
    return session_ring != NULL;
}

bool session_join(int as_rank, int of_world_size)
{
    may_join_as_launched = false;
    return join(as_rank, of_world_size);
}

bool session_join_as_launched(void)
{
    return atomic_exchange(&may_join_as_launched, false) ? join(-1, -1) : session_ring != NULL;
}

int session_rank(void)
{
    return rank;
}

int session_world_size(void)
{
    return world_size;
}

int64_t session_start_time(void)
{
    return join_time;
}

int64_t session_number(void)
{
    return joins;
}

int64_t session_thread_id(void)
{
    /* Linux numbers a thread's CPU clock after the thread, which spares a system call. */
    clockid_t clock;
    if (thread_id == 0 && pthread_getcpuclockid(pthread_self(), &clock) == 0)
        thread_id = (unsigned)~clock >> 3;
    return thread_id;
}

/* Where Yama lets only ancestors read a process's memory, the recorder must be named. */
static void let_recorder_read(void)
{
    if (reader_pid > 0)
        prctl(PR_SET_PTRACER, reader_pid, 0, 0, 0);
}

/* The kernel gives its pid as this process sees it, or 0 from another namespace. */
static void find_reader(int link)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (!reader_pid && getenv(LET_READ_VARIABLE) &&
        getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid()) {
        reader_pid = peer.pid;
        let_recorder_read();
    }
}

/* Sends a request that has no reply, and never waits. A greeting's text is made here. */
static void post(enum channel_kind kind, int flags, int as_rank, int of_world_size,
                 const struct record *record)
{
    int saved_errno = errno, link = connect_to_recorder(SOCK_NONBLOCK);
    struct channel_request *request = link < 0 ? NULL : calloc(1, sizeof *request);
    if (request) {
        size_t length = 0;
        request->version = CHANNEL_VERSION;
        request->kind = kind;
        request->flags = seen_libraries | flags;
        request->rank = as_rank;
        request->world_size = of_world_size;
        if (kind == CHANNEL_HELLO) {
            find_reader(link);
            length = copy_environment(request->text, sizeof request->text - 1);
        } else if (record) {
            request->record.kind = record->kind;
            request->record.time = record->time;
            memcpy(request->record.fields, record->fields, sizeof request->record.fields);
            length = record->text_length < sizeof request->text ? record->text_length : 0;
            memcpy(request->text, record->text ? record->text : "", length);
        }
        send(link, request, offsetof(struct channel_request, text) + length, MSG_NOSIGNAL);
    }
    free(request);
    if (link >= 0)
        close(link);
    errno = saved_errno;
}

void session_saw(enum seen_library seen_library)
{
    if (!(atomic_fetch_or(&seen_libraries, seen_library) & seen_library))
        post(CHANNEL_HELLO, 0, -1, -1, NULL);
}

void session_will_join(int as_rank, int of_world_size)
{
    if (!session_ring)
        post(CHANNEL_HELLO, SAW_JOINING, as_rank, of_world_size, NULL);
    else if (as_rank >= 0)
        session_join(as_rank, of_world_size);
}

void session_write(const struct record *record)
{
    struct ring *ring = session_ring;
    if (ring)
        ring_write(ring, record->kind, record->time, record->fields, record->field_count,
                   record->text, record->text_length);
    else
        post(CHANNEL_RECORD, 0, -1, -1, record);
}

/* A forked loader worker must not write into its parent's ring. */
static void leave_after_fork(void)
{
    int saved_errno = errno;
    struct ring *ring = atomic_exchange(&session_ring, NULL);
    if (ring)
        shmdt(ring);
    join_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    thread_id = 0;
    definitions_after_fork();
    let_recorder_read();
    errno = saved_errno;
}

__attribute__((constructor)) static void on_load(void)
{
    const char *name = getenv(CHANNEL_VARIABLE);
    if (name && strlen(name) < sizeof channel_name)
        memcpy(channel_name, name, strlen(name) + 1);
    pthread_atfork(NULL, NULL, leave_after_fork);
    if (session_has_recorder())
        seen_libraries |=
            (is_python() ? SAW_PYTHON : 0) | (object_named("libmpi").name ? SAW_MPI : 0);
    session_saw(SAW_LIBRARY);
}

static int spot_library(struct dl_phdr_info *library, size_t size, void *found)
{
    (void)size;
    if (strstr(library->dlpi_name, "libtorch"))
        *(int *)found |= SAW_TORCH;
    if (strstr(library->dlpi_name, "libmpi"))
        *(int *)found |= SAW_MPI;
    return 0;
}

__attribute__((destructor)) static void on_unload(void)
{
    int found = 0;
    if (joins == 0)
        dl_iterate_phdr(spot_library, &found);
    if (found)
        post(CHANNEL_LIBRARIES, found, -1, -1, NULL);
}

/* AddressSanitizer aborts a program in which another library is preloaded, unless told this. */
EXPORT const char *__asan_default_options(void); // NOLINT(bugprone-reserved-identifier)
const char *__asan_default_options(void)         // NOLINT(bugprone-reserved-identifier)
{
    return "verify_asan_link_order=0";
}
