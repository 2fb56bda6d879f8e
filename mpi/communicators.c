#include "mpi/communicators.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/inject/handle_table.h"
#include "collector/inject/life.h"

static struct handle_table table;
static struct communicator communicators[HANDLE_SLOTS];
static bool is_singleton;

/* Appends the world ranks of a group. */
static bool add_group(word group, int **members, int *count)
{
    word world = 0;
    int size = 0;
    mpi.group_size(group, &size);
    int *grown = realloc(*members, (*count + 2 * (size_t)size + 1) * sizeof(int));
    *members = grown ? grown : *members;
    bool known = grown && mpi.comm_group(mpi.comm_world, &world) == MPI_OK;
    if (known) {
        int *translated = grown + *count, *own = translated + size;
        for (int i = 0; i < size; i++)
            own[i] = i;
        known = mpi.group_translate_ranks(group, size, own, world, translated) == MPI_OK;
        for (int i = 0; known && i < size; i++)
            known = translated[i] >= 0; /* a spawned process is not in the world */
        mpi.group_free(&world);
    }
    *count += size;
    return known;
}

static bool add_side(int (*get_group)(word, word *), word comm, int **members, int *count)
{
    word group = 0;
    if (get_group(comm, &group) != MPI_OK)
        return false;
    bool known = add_group(group, members, count);
    mpi.group_free(&group);
    return known;
}

static bool add_members(word comm, int **members, int *count)
{
    int inter = 0;
    mpi.comm_test_inter(comm, &inter);
    return add_side(mpi.comm_group, comm, members, count) &&
           (!inter || add_side(mpi.comm_remote_group, comm, members, count));
}

/* Takes the members from `model`, since a communicator that is still being made cannot be asked. */
static struct communicator *follow(word handle, word model)
{
    handle_table_remove(&table, handle);
    int slot = handle == mpi.comm_null ? NO_SLOT : handle_table_add(&table, handle);
    if (slot == NO_SLOT)
        return NULL;
    int saved_errno = errno, inter = 0, count = 0, *members = NULL;
    struct communicator *comm = &communicators[slot];
    *comm = (struct communicator){0};
    mpi.comm_rank(model, &comm->rank);
    mpi.comm_size(model, &comm->size);
    mpi.comm_test_inter(model, &inter);
    comm->inter = inter;
    if (add_members(model, &members, &count)) {
        if (is_singleton && count == 1)
            members[0] = session_rank();
        comm->group = emit_group(BACKEND_MPI, members, count);
    }
    free(members);
    errno = saved_errno;
    return comm;
}

struct communicator *communicator_of(word handle)
{
    int slot = handle_table_find(&table, handle);
    if (slot != NO_SLOT)
        return &communicators[slot];
    /* A lone MPI_Init, as from importing mpi4py under torchrun, says nothing of the job. */
    if (is_singleton)
        session_join_as_launched();
    return follow(handle, handle);
}

static int initialise(const struct mpi_call *call, int unused)
{
    (void)unused;
    /* MPI_Init may go through PMPI_Init, and so come here twice. */
    static THREAD_LOCAL bool is_inside;
    bool is_outermost = !is_inside && !mpi.ready && call->target;
    int64_t setup = is_outermost ? life_join_begin("MPI_Init", -1, -1) : 0;
    is_inside = true;
    int result = mpi_forward(call), rank = 0, size = 1;
    is_inside &= !is_outermost;
    life_setup_end(setup, result != MPI_OK);
    if (result != MPI_OK || mpi.ready)
        return result;
    if (!mpi_library_adopt(call->target)) {
        session_saw(SAW_OTHER_MPI);
        return result;
    }
    mpi.comm_rank(mpi.comm_world, &rank);
    mpi.comm_size(mpi.comm_world, &size);
    is_singleton = size == 1;
    if (!is_singleton && session_join(rank, size))
        follow(mpi.comm_world, mpi.comm_world);
    mpi.ready = true;
    return result;
}

MPI_HOOK(Init, 2, initialise, 0)
MPI_HOOK(Init_thread, 4, initialise, 0)

enum creation {
    CREATED_AT_ONCE,
    CREATED_BY_GROUP, /* only the members of its second argument take part */
    DUPLICATED_LATER
};

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

static int64_t begin_setup(const struct mpi_call *call, enum creation creation)
{
    word parent = mpi_handle(call->arguments[0]);
    if (!mpi_is_observed(call) || is_singleton || creation == DUPLICATED_LATER ||
        parent == mpi.comm_null)
        return 0;
    int saved_errno = errno, count = 0, *members = NULL;
    int64_t setup = 0;
    if (creation == CREATED_BY_GROUP ? add_group(mpi_handle(call->arguments[1]), &members, &count)
                                     : add_members(parent, &members, &count)) {
        qsort(members, count, sizeof *members, by_value);
        uint64_t key = hash_bytes(HASH_SEED + BACKEND_MPI, members, count * sizeof *members);
        int own = session_rank();
        if (bsearch(&own, members, count, sizeof *members, by_value))
            setup = life_setup_begin(&(struct setup_details){SETUP_GROUP, key, count, members});
    }
    free(members);
    errno = saved_errno;
    return setup;
}

static int create(const struct mpi_call *call, enum creation creation)
{
    int64_t setup = begin_setup(call, creation);
    int result = mpi_forward(call);
    life_setup_end(setup, result != MPI_OK);
    if (result != MPI_OK || !mpi_is_observed(call))
        return result;
    bool later = creation == DUPLICATED_LATER; /* then a request comes after the new handle */
    word created = mpi_handle_at(call->arguments[call->argument_count - 1 - later], 0);
    if (is_singleton)
        handle_table_remove(&table, created);
    else
        follow(created, later ? mpi_handle(call->arguments[0]) : created);
    return result;
}

MPI_HOOK(Comm_dup, 2, create, CREATED_AT_ONCE)
MPI_HOOK(Comm_dup_with_info, 3, create, CREATED_AT_ONCE)
MPI_HOOK(Comm_idup, 3, create, DUPLICATED_LATER)
MPI4_HOOK(Comm_idup_with_info, 4, create, DUPLICATED_LATER)
MPI_HOOK(Comm_split, 4, create, CREATED_AT_ONCE)
MPI_HOOK(Comm_split_type, 5, create, CREATED_AT_ONCE)
MPI_HOOK(Comm_create, 3, create, CREATED_AT_ONCE)
MPI_HOOK(Comm_create_group, 4, create, CREATED_BY_GROUP)
MPI_HOOK(Cart_create, 6, create, CREATED_AT_ONCE)
MPI_HOOK(Cart_sub, 3, create, CREATED_AT_ONCE)
MPI_HOOK(Graph_create, 6, create, CREATED_AT_ONCE)
MPI_HOOK(Dist_graph_create, 9, create, CREATED_AT_ONCE)
MPI_HOOK(Dist_graph_create_adjacent, 10, create, CREATED_AT_ONCE)
MPI_HOOK(Intercomm_create, 6, create, CREATED_AT_ONCE)
MPI_HOOK(Intercomm_merge, 3, create, CREATED_AT_ONCE)

/* Whoever frees it, the handle may come back as another communicator. */
static int release(const struct mpi_call *call, int unused)
{
    (void)unused;
    if (mpi.ready && object_holds(&mpi.object, call->target) && call->arguments[0])
        handle_table_remove(&table, mpi_handle_at(call->arguments[0], 0));
    return mpi_forward(call);
}

MPI_HOOK(Comm_free, 1, release, 0)
MPI_HOOK(Comm_disconnect, 1, release, 0)

static int abort_job(const struct mpi_call *call, int unused)
{
    (void)unused;
    char text[64];
    int length =
        snprintf(text, sizeof text, "MPI_Abort%cerror code %d", 0, (int)call->arguments[1]);
    life_exception(text, (size_t)length + 1);
    return mpi_forward(call);
}

MPI_HOOK(Abort, 2, abort_job, 0)
