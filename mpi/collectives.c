/* Hooks for MPI's collectives, blocking and not. */
#include "mpi/communicators.h"
#include "mpi/requests.h"

/* Where in its arguments a call has a count and its type. 0 means nowhere. */
struct amount {
    int count, type;
};

enum spread {
    ONE_PART,      /* the count is this rank's whole contribution */
    EQUAL_PARTS,   /* there is one such part for each member */
    SUM_OF_COUNTS, /* the count is an array, by member */
    OWN_OF_COUNTS, /* likewise, and this rank contributes its own entry */
};

/* MPI lets a caller pass anything for an argument that does not apply to it, so only those that
 * always apply are read. */
struct signature {
    enum collective_op op;
    struct amount amount, at_root;
    enum spread spread;
    int root;
};

enum form {
    BLOCKING = 0,
    NONBLOCKING = 1,
    WIDE_COUNTS = 2
};

struct variant {
    const struct signature *signature;
    unsigned form;
};

static int64_t count_at(word array, int index, unsigned form)
{
    return form & WIDE_COUNTS ? ((const int64_t *)mpi_pointer(array))[index]
                              : ((const int *)mpi_pointer(array))[index];
}

/* Negative when unknown. Clears `whole` if some member's part is empty. */
static int64_t count_elements(word count, struct variant variant, const struct communicator *comm,
                              bool *whole)
{
    enum spread spread = variant.signature->spread;
    if (spread == ONE_PART || spread == EQUAL_PARTS) {
        int64_t each = variant.form & WIDE_COUNTS ? (int64_t)count : (int)count;
        return (int64_t)((uint64_t)each * (spread == EQUAL_PARTS ? comm->size : 1));
    }
    if (!count)
        return -1;
    uint64_t sum = 0;
    for (int member = 0; member < comm->size; member++) {
        sum += count_at(count, member, variant.form);
        *whole &= count_at(count, member, variant.form) > 0;
    }
    return spread == SUM_OF_COUNTS ? (int64_t)sum : count_at(count, comm->rank, variant.form);
}

static struct call_details describe(const struct mpi_call *call, struct variant variant,
                                    struct communicator *comm)
{
    const struct signature *signature = variant.signature;
    struct call_details details = {
        .op = signature->op,
        .sequence = comm->next_sequence++,
        .bytes = -1,
        .root = signature->root && !comm->inter ? (int)call->arguments[signature->root] : -1,
        .flags = variant.form & NONBLOCKING ? CALL_NONBLOCKING : CALL_BLOCKS_HOST};
    /* Across two groups, a rank need not wait for its own side. */
    if (comm->inter)
        return details;

    struct amount amount = details.root == comm->rank ? signature->at_root : signature->amount;
    word type = amount.type ? mpi_handle(call->arguments[amount.type]) : 0;
    bool whole = true;
    int64_t type_size = 0;
    if (type && type != mpi.type_null && mpi.type_size(type, &type_size) == MPI_OK) {
        int64_t elements = count_elements(call->arguments[amount.count], variant, comm, &whole);
        if (elements < 0 || __builtin_mul_overflow(elements, type_size, &details.bytes))
            details.bytes = -1;
    }
    if (signature->op == OP_BARRIER ||
        (op_synchronises(signature->op) && whole && details.bytes > 0))
        details.flags |= CALL_SYNCHRONISES;
    return details;
}

static int collective(const struct mpi_call *call, struct variant variant)
{
    if (!mpi_is_observed(call))
        return mpi_forward(call);
    int last = call->argument_count - 1;
    bool nonblocking = variant.form & NONBLOCKING;
    struct communicator *comm = communicator_of(mpi_handle(call->arguments[last - nonblocking]));
    if (!comm) {
        emit_loss();
        return mpi_forward(call);
    }
    struct call_details details = describe(call, variant, comm);
    int64_t entry = emit_enter(comm->group, &details);
    int result = mpi_forward(call);
    if (nonblocking && entry && result == MPI_OK)
        request_follow_collective(mpi_handle_at(call->arguments[last], 0), entry);
    else
        emit_exit(entry, result != MPI_OK);
    return result;
}

/* MPI 4's persistent collectives are not followed, and a report must not look complete without. */
static int persistent(const struct mpi_call *call, int unused)
{
    static _Atomic bool warned;
    (void)unused;
    if (mpi_is_observed(call) && !atomic_exchange(&warned, true))
        emit_note("the program uses persistent MPI collectives, which are not recorded.");
    return mpi_forward(call);
}

MPI4_HOOK(Barrier_init, 3, persistent, 0)
MPI4_HOOK(Bcast_init, 7, persistent, 0)
MPI4_HOOK(Allreduce_init, 8, persistent, 0)
MPI4_HOOK(Reduce_init, 9, persistent, 0)
MPI4_HOOK(Allgather_init, 9, persistent, 0)
MPI4_HOOK(Alltoall_init, 9, persistent, 0)
MPI4_HOOK(Reduce_scatter_block_init, 8, persistent, 0)

#define VARIANT(name, form) ((struct variant){&signature_##name, form})

/* The blocking call, the non-blocking one with its extra argument, and both with 64-bit counts. */
#define COLLECTIVE(name, count, later_name, later_count, ...)                                      \
    static const struct signature signature_##name = {.op = __VA_ARGS__};                          \
    MPI_HOOK(name, count, collective, VARIANT(name, BLOCKING))                                     \
    MPI4_HOOK(name##_c, count, collective, VARIANT(name, WIDE_COUNTS))                             \
    MPI_HOOK(later_name, later_count, collective, VARIANT(name, NONBLOCKING))                      \
    MPI4_HOOK(later_name##_c, later_count, collective, VARIANT(name, NONBLOCKING | WIDE_COUNTS))

static const struct signature signature_Barrier = {.op = OP_BARRIER};
MPI_HOOK(Barrier, 1, collective, VARIANT(Barrier, BLOCKING))
MPI_HOOK(Ibarrier, 2, collective, VARIANT(Barrier, NONBLOCKING))

COLLECTIVE(Bcast, 5, Ibcast, 6, OP_BROADCAST, .amount = {1, 2}, .at_root = {1, 2}, .root = 3)
COLLECTIVE(Reduce, 7, Ireduce, 8, OP_REDUCE, .amount = {2, 3}, .at_root = {2, 3}, .root = 5)
COLLECTIVE(Allreduce, 6, Iallreduce, 7, OP_ALLREDUCE, .amount = {2, 3})
COLLECTIVE(Scan, 6, Iscan, 7, OP_SCAN, .amount = {2, 3})
COLLECTIVE(Exscan, 6, Iexscan, 7, OP_SCAN, .amount = {2, 3})
COLLECTIVE(Reduce_scatter, 6, Ireduce_scatter, 7, OP_REDUCE_SCATTER, .amount = {2, 3},
           .spread = SUM_OF_COUNTS)
COLLECTIVE(Reduce_scatter_block, 6, Ireduce_scatter_block, 7, OP_REDUCE_SCATTER, .amount = {2, 3},
           .spread = EQUAL_PARTS)
COLLECTIVE(Allgather, 7, Iallgather, 8, OP_ALLGATHER, .amount = {4, 5})
COLLECTIVE(Allgatherv, 8, Iallgatherv, 9, OP_ALLGATHER, .amount = {4, 6}, .spread = OWN_OF_COUNTS)
COLLECTIVE(Alltoall, 7, Ialltoall, 8, OP_ALLTOALL, .amount = {4, 5}, .spread = EQUAL_PARTS)
COLLECTIVE(Alltoallv, 9, Ialltoallv, 10, OP_ALLTOALL, .amount = {5, 7}, .spread = SUM_OF_COUNTS)
COLLECTIVE(Alltoallw, 9, Ialltoallw, 10, OP_ALLTOALL)
COLLECTIVE(Gather, 8, Igather, 9, OP_GATHER, .amount = {1, 2}, .at_root = {4, 5}, .root = 6)
COLLECTIVE(Gatherv, 9, Igatherv, 10, OP_GATHER, .amount = {1, 2}, .root = 7)
COLLECTIVE(Scatter, 8, Iscatter, 9, OP_SCATTER, .amount = {4, 5}, .at_root = {1, 2}, .root = 6)
COLLECTIVE(Scatterv, 9, Iscatterv, 10, OP_SCATTER, .amount = {5, 6}, .root = 7)
COLLECTIVE(Neighbor_allgather, 7, Ineighbor_allgather, 8, OP_NEIGHBOR)
COLLECTIVE(Neighbor_allgatherv, 8, Ineighbor_allgatherv, 9, OP_NEIGHBOR)
COLLECTIVE(Neighbor_alltoall, 7, Ineighbor_alltoall, 8, OP_NEIGHBOR)
COLLECTIVE(Neighbor_alltoallv, 9, Ineighbor_alltoallv, 10, OP_NEIGHBOR)
COLLECTIVE(Neighbor_alltoallw, 9, Ineighbor_alltoallw, 10, OP_NEIGHBOR)
