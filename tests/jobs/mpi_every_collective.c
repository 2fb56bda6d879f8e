/* Makes each kind of collective, on several kinds of communicator, and checks the results. */
#include <mpi.h>
#include <stdio.h>

enum {
    RANKS = 4
};

static int rank;
static int in[RANKS], out[RANKS];
static const int ones[RANKS] = {1, 1, 1, 1}, places[RANKS] = {0, 1, 2, 3};

static void expect(int value, int expected)
{
    if (value == expected)
        return;
    fprintf(stderr, "rank %d got %d, not %d\n", rank, value, expected);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Arguments that do not apply to a rank are left null, as MPI allows. */
static void blocking(MPI_Comm world)
{
    MPI_Datatype at_root = rank == 0 ? MPI_INT : MPI_DATATYPE_NULL;
    MPI_Barrier(world);
    MPI_Bcast(out, 3, MPI_INT, 1, world);
    MPI_Allreduce(in, out, RANKS, MPI_INT, MPI_SUM, world);
    expect(out[0], 6);
    MPI_Reduce(in, out, 2, MPI_INT, MPI_SUM, 0, world);
    MPI_Scan(in, out, 1, MPI_INT, MPI_SUM, world);
    MPI_Exscan(in, out, 1, MPI_INT, MPI_SUM, world);
    MPI_Reduce_scatter(in, out, ones, MPI_INT, MPI_SUM, world);
    MPI_Reduce_scatter_block(in, out, 1, MPI_INT, MPI_SUM, world);
    out[rank] = rank;
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, out, 1, MPI_INT, world);
    expect(out[3], 3);
    MPI_Allgatherv(in, 1, MPI_INT, out, ones, places, MPI_INT, world);
    MPI_Alltoall(in, 1, MPI_INT, out, 1, MPI_INT, world);
    MPI_Alltoallv(in, ones, places, MPI_INT, out, ones, places, MPI_INT, world);
    expect(out[2], 2);
    MPI_Gather(in, 1, MPI_INT, out, 1, at_root, 0, world);
    MPI_Gatherv(in, 1, MPI_INT, out, rank ? NULL : ones, rank ? NULL : places, at_root, 0, world);
    MPI_Scatter(in, 1, at_root, out, 1, MPI_INT, 0, world);
    MPI_Scatterv(in, rank ? NULL : ones, rank ? NULL : places, at_root, out, 1, MPI_INT, 0, world);
    expect(out[0], 0);
}

static void non_blocking(MPI_Comm world)
{
    enum {
        WAYS = 8
    };
    MPI_Status statuses[2];
    for (int way = 0; way < WAYS; way++) {
        MPI_Request requests[2];
        int sum = 0, flag, index, indices[2];
        MPI_Iallreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, world, &requests[0]);
        MPI_Ibarrier(world, &requests[1]);
        // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker)
        while (requests[0] != MPI_REQUEST_NULL || requests[1] != MPI_REQUEST_NULL) {
            MPI_Request *open = &requests[requests[1] != MPI_REQUEST_NULL];
            if (way == 0)
                MPI_Wait(open, statuses);
            else if (way == 1)
                MPI_Waitall(2, requests, statuses);
            else if (way == 2)
                MPI_Waitany(2, requests, &index, statuses);
            else if (way == 3)
                MPI_Waitsome(2, requests, &index, indices, statuses);
            else if (way == 4)
                MPI_Test(open, &flag, statuses);
            else if (way == 5)
                MPI_Testall(2, requests, &flag, statuses);
            else if (way == 6)
                MPI_Testany(2, requests, &index, &flag, statuses);
            else
                MPI_Testsome(2, requests, &index, indices, statuses);
        }
        expect(sum, 6);
        // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)
    }
}

static void other_communicators(MPI_Comm world)
{
    MPI_Comm half, twins[2], across, ring;
    MPI_Comm_split(world, rank % 2, -rank, &half);
    MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, half);
    expect(out[0], rank % 2 ? 4 : 2);

    /* The same members twice over, first used in an order that differs between ranks. */
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(world, &twins[0]);
    MPI_Comm_dup(world, &twins[1]);
    for (int i = 0, which = rank % 2; i < 2; i++, which ^= 1)
        MPI_Iallreduce(in, &out[which], 1 + which, MPI_INT, MPI_SUM, twins[which], &requests[i]);
    MPI_Waitall(2, requests, statuses);

    /* A freed handle comes back with other members. */
    MPI_Comm_free(&twins[0]);
    MPI_Comm_split(world, rank / 2, rank, &twins[0]);
    MPI_Barrier(twins[0]);

    MPI_Intercomm_create(half, 0, world, rank % 2 ? 2 : 3, 0, &across);
    MPI_Allreduce(in, out, 1, MPI_INT, MPI_SUM, across);
    expect(out[0], rank % 2 ? 2 : 4);

    MPI_Cart_create(world, 1, (int[]){RANKS}, (int[]){1}, 0, &ring);
    MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, ring);
    expect(out[1], (rank + 1) % RANKS);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < RANKS; i++)
        in[i] = rank;
    blocking(MPI_COMM_WORLD);
    non_blocking(MPI_COMM_WORLD);
    other_communicators(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
