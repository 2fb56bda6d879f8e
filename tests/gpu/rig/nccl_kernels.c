/* Plays NCCL's kernels. It reads the work that real NCCL wrote for the device, and not what NCCL
 * tells a profiler, so the two can disagree here as they do on a GPU. */
#include <cuda.h>
#include <driver_types.h>
#include <sys/uio.h>
#include <unistd.h>

#include "tests/gpu/rig/fabric.h"
#include "tests/gpu/rig/nccl_library.h"
#include "tests/gpu/rig/streams.h"

#define MAX_COMMUNICATORS 64
#define MAX_CHANNELS 64
#define MAX_OPERATIONS 64
#define BYTES_PER_NS 25
#define SLOW_LINK_TIMES 16
#define BUFFER_STEPS 8                                  /* NCCL_STEPS */
#define COMMUNICATOR_MAGIC UINT64_C(0x0280028002800280) /* its first and last word */
#define PLAN_WORDS 12
#define P2P_CHUNK_SIZE_AT 28
#define RING_BUFFER (4 << 20)
#define TIMER_OFFSET (1000 * SECOND) /* the GPU's timer is a clock of its own */

/* These are as in NCCL's src/include/device.h, from 2.26 on. */
struct kernel_arguments {
    char *communicator;
    uint64_t channel_mask;
    uint8_t storage; /* 0: the work follows the arguments */
    uint32_t offset_mask;
    char *work;
    struct batch {
        uint32_t next : 14, extends : 1, type : 2, function : 11;
        uint32_t offset;
        uint64_t members;
    } batches[];
};

enum {
    TYPE_P2P,
    TYPE_COLL
};

struct p2p_work {
    void *addresses[2];
    size_t bytes[2]; /* each pair: the send, then the receive */
    int peers[2];
    uint8_t unused[2], channels[2];
};

struct channel_timer {
    struct {
        _Atomic uint64_t counter, time;
    } slots[64];
};

struct broadcast_work {
    int hops_from_root, chunk_size;
    const void *in;
    void *out;
    size_t bytes, unused[2];
};

/* What moves from release to release, in ncclDevWorkColl and in the device's communicator. For a
 * wheel with debug information, gdb's `ptype/o` shows it. */
static const struct layout {
    int first_release;
    size_t coll_size, coll_buffers, coll_counts;
    size_t abort_flag, timers, timer_size;
} layouts[] = {
    {23200, 96, 8, 56, 48, 72, sizeof(struct channel_timer)},
    {23000, 128, 24, 80, 48, 72, sizeof(struct channel_timer)},
    {22700, 96, 8, 56, 48, 72, sizeof(struct channel_timer)},
    {22600, 96, 8, 56, 56, 80, sizeof(uint64_t)},
};
static const struct layout *layout = layouts;
static void *const *kernel_by_function;

#define AT(type, base, offset) (*(type *)((const char *)(base) + (offset)))

struct communicator {
    const char *on_device;
    struct member member;
    uint64_t works_done[MAX_CHANNELS];
};

struct kernel {
    struct communicator *communicator;
    struct collective collectives[MAX_OPERATIONS];
    struct transfer transfers[MAX_OPERATIONS];
    int collective_count, transfer_count;
    const char *seen[MAX_OPERATIONS]; /* channels share the work of one operation */
    int seen_count;
    int works[MAX_CHANNELS];
    size_t bytes;
};

static void study_library(void)
{
    int (*get_version)(int *) = nccl_library_symbol("ncclGetVersion");
    int version = 0;
    kernel_by_function = nccl_library_symbol("ncclDevKernelForFunc");
    require(get_version && get_version(&version) == 0 && version >= 22600 && kernel_by_function,
            "it takes NCCL 2.26 or later");
    while (version < layout->first_release)
        layout++;
}

/* Shrinks of one parent share a hash, so a job that makes several has to tell them apart. */
static const void *tagged[MAX_COMMUNICATORS];

void rig_tag_communicator(const void *on_host, unsigned tag)
{
    tagged[tag % MAX_COMMUNICATORS] = on_host;
}

static uint64_t tag_of(const void *on_host)
{
    for (unsigned tag = 0; tag < MAX_COMMUNICATORS; tag++)
        if (tagged[tag] == on_host)
            return tag;
    return 0;
}

/* Nothing that the device sees names a communicator. But NCCL passes the size of the arguments as
 * a pointer into its plan, whose third word is the host's communicator. There the hash stands
 * before the rank, the size and the device. */
static uint64_t find_key(const char *on_device, const uintptr_t *inside_plan)
{
    const int facts[] = {AT(int, on_device, 0), AT(int, on_device, sizeof(int)), device_current()};
    for (const uintptr_t *word = inside_plan - 1; word > inside_plan - PLAN_WORDS; word--) {
        uint64_t first = 0, *on_host = AT(uint64_t *, word, 0);
        struct iovec local = {&first, sizeof first}, remote = {on_host, sizeof first};
        if (process_vm_readv(getpid(), &local, 1, &remote, 1, 0) < 0 || first != COMMUNICATOR_MAGIC)
            continue;
        uint64_t tag = tag_of(on_host);
        for (on_host++; *on_host != COMMUNICATOR_MAGIC; on_host++)
            if (*on_host > UINT32_MAX && memcmp(on_host + 1, facts, sizeof facts) == 0)
                return *on_host + tag;
    }
    require(false, "cannot find the hash of a communicator");
    return 0;
}

static struct communicator *communicator_at(const char *on_device, const void *inside_plan)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct communicator known[MAX_COMMUNICATORS];
    struct communicator *next = known;
    pthread_mutex_lock(&lock);
    for (; next->on_device && next->on_device != on_device; next++)
        require(next + 1 < known + MAX_COMMUNICATORS, "too many communicators");
    if (!next->on_device) {
        uint64_t key = find_key(on_device, inside_plan);
        *next = (struct communicator){on_device,
                                      .member = {fabric_group(key), AT(int, on_device, 0),
                                                 AT(int, on_device, sizeof(int)),
                                                 AT(uint32_t *, on_device, layout->abort_flag)}};
    }
    pthread_mutex_unlock(&lock);
    return next;
}

static void add_collective(struct kernel *kernel, const char *work, const char *name)
{
    int middle_channels = work[1] - work[0] - 1;
    const size_t *counts = &AT(size_t, work, layout->coll_counts);
    size_t count = counts[0] + middle_channels * counts[1] + counts[2];
    struct collective collective = {.shape = strstr(name, "_Broadcast") ? SHAPE_FROM_ROOT
                                             : strstr(name, "_Reduce_") ? SHAPE_TO_ROOT
                                                                        : SHAPE_ALL,
                                    .root = AT(int, work, sizeof(uint32_t)),
                                    .signature = hash_bytes(count, name, strlen(name)),
                                    .fits_buffers = count <= RING_BUFFER};
    /* For these two NCCL counts bytes. */
    if (collective.shape == SHAPE_FROM_ROOT || strstr(name, "_AllGather")) {
        collective.out = AT(void *, work, layout->coll_buffers);
        collective.in = AT(void *, work, layout->coll_buffers + sizeof(void *));
        collective.bytes = count;
    }
    kernel->collectives[kernel->collective_count++] = collective;
    kernel->bytes += count;
}

static void add_transfers(struct kernel *kernel, const struct p2p_work *work)
{
    const struct communicator *communicator = kernel->communicator;
    size_t room = BUFFER_STEPS * (size_t)AT(int, communicator->on_device, P2P_CHUNK_SIZE_AT);
    for (int side = 0; side < 2; side++) {
        if (!work->channels[side] || work->peers[side] == communicator->member.index)
            continue;
        kernel->transfers[kernel->transfer_count++] = (struct transfer){
            work->peers[side], side == 0, work->bytes[side] <= room * work->channels[side]};
        kernel->bytes += work->bytes[side];
    }
}

/* Each member lists them by its own distance from their roots, so they are put in one order. */
static void add_broadcast(struct kernel *kernel, const struct broadcast_work *work)
{
    const struct member *member = &kernel->communicator->member;
    int root = (member->index - work->hops_from_root + member->size) % member->size;
    int at = kernel->collective_count++;
    for (; at && kernel->collectives[at - 1].root > root; at--)
        kernel->collectives[at] = kernel->collectives[at - 1];
    kernel->collectives[at] = (struct collective){SHAPE_FROM_ROOT,
                                                  root,
                                                  work->bytes,
                                                  work->bytes <= RING_BUFFER,
                                                  root == member->index ? work->in : NULL,
                                                  work->out,
                                                  work->bytes};
    kernel->bytes += work->bytes;
}

static void add_work(struct kernel *kernel, const struct batch *batch, const char *work)
{
    for (int i = 0; i < kernel->seen_count; i++)
        if (kernel->seen[i] == work)
            return;
    require(2 * kernel->seen_count < MAX_OPERATIONS, "too many operations in one kernel");
    kernel->seen[kernel->seen_count++] = work;
    if (batch->type == TYPE_P2P)
        add_transfers(kernel, (const struct p2p_work *)work);
    else if (batch->type == TYPE_COLL)
        add_collective(kernel, work, nccl_library_name_of(kernel_by_function[batch->function]));
    else
        add_broadcast(kernel, (const struct broadcast_work *)work);
}

static void read_channel(struct kernel *kernel, const struct kernel_arguments *arguments,
                         const struct batch *batch, int channel)
{
    const char *storage = arguments->storage ? arguments->work : (const char *)arguments;
    uint32_t mask = arguments->storage ? arguments->offset_mask : UINT32_MAX;
    _Static_assert(sizeof(struct p2p_work) == sizeof(struct broadcast_work), "one size serves");
    for (;; batch += batch->next) {
        size_t size = batch->type == TYPE_COLL ? layout->coll_size : sizeof(struct p2p_work);
        for (uint64_t members = batch->members; members; members &= members - 1) {
            add_work(kernel, batch,
                     storage + ((batch->offset + __builtin_ctzll(members) * size) & mask));
            kernel->works[channel]++;
        }
        if (!batch->next)
            return;
    }
}

/* What NCCL's proxy polls for channel timing. Before 2.27 it is a bare counter. */
static void stamp_channels(const struct kernel *kernel, bool ends, int64_t time)
{
    struct communicator *communicator = kernel->communicator;
    char *timers = AT(char *, communicator->on_device, layout->timers + ends * sizeof timers);
    for (int channel = 0; channel < MAX_CHANNELS; channel++) {
        uint64_t done = communicator->works_done[channel];
        void *timer = timers + channel * layout->timer_size;
        for (uint64_t work = done + 1; work <= done + kernel->works[channel]; work++) {
            if (layout->timer_size == sizeof(uint64_t)) {
                *(_Atomic uint64_t *)timer = work;
            } else {
                ((struct channel_timer *)timer)->slots[work % 64].time = time + TIMER_OFFSET;
                ((struct channel_timer *)timer)->slots[work % 64].counter = work;
            }
        }
        communicator->works_done[channel] += ends ? kernel->works[channel] : 0;
    }
}

static int64_t play(const void *context, int64_t start)
{
    const struct kernel *kernel = context;
    const struct member *member = &kernel->communicator->member;
    stamp_channels(kernel, false, start);
    int64_t on_wire = (int64_t)kernel->bytes / BYTES_PER_NS;
    /* Its kernel has started, but its data reaches the other members late. */
    if (setting("RIG_SLOW_LINK", -1) == setting("RANK", 0))
        start += (SLOW_LINK_TIMES - 1) * on_wire;
    for (int i = 0; i < kernel->collective_count; i++)
        start = fabric_collective(member, &kernel->collectives[i], start);
    start = fabric_transfers(member, kernel->transfers, kernel->transfer_count, start);
    int64_t end = start + TRANSFER_LATENCY + on_wire;
    sleep_until(end);
    stamp_channels(kernel, true, end);
    return end;
}

int cudaGetFuncBySymbol(const char **function, const void *stub)
{
    *function = nccl_library_name_of(stub);
    return *function ? 0 : cudaErrorInvalidDeviceFunction;
}

/* Only NCCL calls this. */
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction f, void **kernelParams,
                          void **extra)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct api_call call = DRIVER_CALL(cuLaunchKernelEx);
    require(!kernelParams && strstr((const char *)f, "ncclDevKernel"), "an unknown NCCL kernel");
    pthread_once(&once, study_library);
    const struct kernel_arguments *arguments = extra[1];
    struct kernel *kernel = calloc(1, sizeof *kernel);
    kernel->communicator = communicator_at(arguments->communicator, extra[3]);
    const struct batch *first = arguments->batches;
    for (uint64_t mask = arguments->channel_mask; mask; mask &= mask - 1)
        read_channel(kernel, arguments, first++, __builtin_ctzll(mask));
    bool is_captured = graph_is_open(stream_of(config->hStream)->capture);
    return stream_launch(config->hStream,
                         (struct work){WORK_KERNEL,
                                       (const char *)f,
                                       {config->gridDimX, 1, 1},
                                       {config->blockDimX, 1, 1},
                                       .wait = play,
                                       .function = is_captured ? NULL : free,
                                       .context = kernel},
                         call);
}
