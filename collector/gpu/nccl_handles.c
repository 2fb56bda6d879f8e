#include "collector/gpu/nccl_handles.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>

#include "collector/gpu/devices.h"
#include "collector/gpu/nccl_abi.h"
#include "collector/gpu/nccl_plugin.h"
#include "collector/inject/definitions.h"
#include "collector/inject/handle_table.h"
#include "collector/inject/hook.h"

#define MAX_PENDING 64

struct tracked_comm {
    struct nccl_communicator communicator;
    bool may_have_plugin;
    _Atomic bool described;
    _Atomic int64_t splits;
};

static struct handle_table table;
static struct tracked_comm comms[HANDLE_SLOTS];

/* A split writes its handle last: at the end of the group, or from a thread of NCCL's. */
static struct pending {
    void **place;
    uint64_t hash;
} pending[MAX_PENDING];
static unsigned pending_total;
static pthread_mutex_t pending_lock = PTHREAD_MUTEX_INITIALIZER;

static void *beside(const void *function, const char *symbol)
{
    struct loaded_object library = object_at(function);
    void *found = object_symbol(&library, symbol);
    return found ? found : dlsym(RTLD_NEXT, symbol);
}

static struct tracked_comm *find(void *handle)
{
    int slot = handle_table_find(&table, (uintptr_t)handle);
    return slot == NO_SLOT ? NULL : &comms[slot];
}

static struct tracked_comm *follow(const void *function, void *handle, uint64_t hash)
{
    int (*get_version)(int *) = beside(function, "ncclGetVersion");
    int version = 0;
    bool is_old = get_version && get_version(&version) == 0 && version < FIRST_NCCL_WITH_PLUGIN;
    handle_table_remove(&table, (uintptr_t)handle);
    int slot = handle_table_add(&table, (uintptr_t)handle);
    if (slot == NO_SLOT)
        return NULL;
    comms[slot] =
        (struct tracked_comm){{hash, .source = NCCL_FROM_CALLS}, .may_have_plugin = !is_old};
    return &comms[slot];
}

static bool is_left_to_plugin(const struct tracked_comm *comm)
{
    return comm->may_have_plugin && nccl_plugin_is_active();
}

/* Only for a communicator that is ready: NCCL takes a question to any other as an error. */
static void describe(const void *function, void *handle, struct tracked_comm *comm)
{
    struct nccl_communicator *communicator = &comm->communicator;
    int (*get_size)(void *, int *) = beside(function, "ncclCommCount");
    int (*get_index)(void *, int *) = beside(function, "ncclCommUserRank");
    if (!get_size || !get_index || get_size(handle, &communicator->size) != 0 ||
        get_index(handle, &communicator->own_index) != 0)
        return;
    nccl_join(communicator->own_index, communicator->size);
    nccl_emit_communicator(communicator);
    comm->described = true;
    if (comm->may_have_plugin && !nccl_plugin_is_active() && !nccl_plugin_defers_to_hooks())
        definitions_warn("NCCL did not load ddptrace's plugin, so collectives come from its calls, "
                         "with no algorithm, protocol or channel timing.");
}

void nccl_handle_created(const void *function, void **place, uint64_t hash, bool ready)
{
    int saved_errno = errno;
    session_join_as_launched();
    void *handle = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    pthread_mutex_lock(&pending_lock);
    for (int i = 0; i < MAX_PENDING; i++)
        pending[i].place = pending[i].place == place ? NULL : pending[i].place;
    if (!handle && !ready)
        pending[pending_total++ % MAX_PENDING] = (struct pending){place, hash};
    pthread_mutex_unlock(&pending_lock);
    struct tracked_comm *comm = handle ? follow(function, handle, hash) : NULL;
    if (comm && ready && !is_left_to_plugin(comm))
        describe(function, handle, comm);
    errno = saved_errno;
}

/* The caller's variable may be gone. */
static void *read_place(void **place)
{
    void *handle;
    return read_safely(&handle, place, sizeof handle) ? handle : NULL;
}

/* With `wanted`, only that handle: what another variable holds by now may be anything. */
static void collect(const void *function, const void *wanted)
{
    pthread_mutex_lock(&pending_lock);
    for (struct pending *next = pending; next < pending + MAX_PENDING; next++) {
        void *handle = next->place ? read_place(next->place) : NULL;
        if (handle && (!wanted || handle == wanted) && !find(handle)) {
            follow(function, handle, next->hash);
            next->place = NULL;
        }
    }
    pthread_mutex_unlock(&pending_lock);
}

void nccl_handles_collect(const void *function)
{
    int saved_errno = errno;
    collect(function, NULL);
    errno = saved_errno;
}

static struct tracked_comm *find_or_adopt(const void *function, void *handle)
{
    if (!find(handle))
        collect(function, handle);
    struct tracked_comm *comm = find(handle);
    return comm ? comm : follow(function, handle, 0);
}

/* NULL if its hash is not known. */
static struct tracked_comm *parent_at(const void *function, void *handle)
{
    int saved_errno = errno;
    struct tracked_comm *comm = handle ? find_or_adopt(function, handle) : NULL;
    errno = saved_errno;
    return comm && comm->communicator.hash ? comm : NULL;
}

uint64_t nccl_handle_split(const void *function, void *parent, int color)
{
    struct tracked_comm *comm = parent_at(function, parent);
    return comm ? hash_number(hash_number(comm->communicator.hash, comm->splits++), color) : 0;
}

uint64_t nccl_handle_shrink(const void *function, void *parent, uint64_t left_out)
{
    struct tracked_comm *comm = parent_at(function, parent);
    if (!comm)
        return 0;
    uint64_t hash = hash_number(comm->communicator.hash, left_out);
    return hash_number(hash, emit_next_ordinal(hash_number(hash, comm->communicator.own_index)));
}

struct nccl_communicator *nccl_handle_use(const void *function, void *handle, void *stream)
{
    struct tracked_comm *comm = find(handle);
    bool fills_in = nccl_plugin_misses_captures() && devices_is_capturing(stream);
    if (comm && is_left_to_plugin(comm) && !fills_in)
        return NULL;
    if (handle && (!comm || !comm->described)) {
        int saved_errno = errno;
        comm = find_or_adopt(function, handle);
        if (!comm)
            emit_loss();
        else if (!is_left_to_plugin(comm) || fills_in)
            describe(function, handle, comm);
        errno = saved_errno;
    }
    /* Alone, NCCL only copies. */
    return comm && comm->described && comm->communicator.size > 1 ? &comm->communicator : NULL;
}

void nccl_handle_destroyed(void *handle)
{
    handle_table_remove(&table, (uintptr_t)handle);
}
