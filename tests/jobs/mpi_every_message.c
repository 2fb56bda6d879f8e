/* Every way to send and to receive, round a ring. Each has a tag of its own, and sends as many ints
 * as its tag says. It checks what it receives, and the statuses. */
#include <mpi.h>
#include <stdio.h>

#define ROOM 64
#define MANY 100

static int rank, size, left, right, out[ROOM], in[ROOM];
static MPI_Comm ring;
#define SENDS(tag) out, tag, MPI_INT, right, tag, ring
#define RECEIVES(tag) in, ROOM, MPI_INT, left, tag, ring
#define RECEIVES_ANY in, ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, ring

static void check(int holds, int line)
{
    if (!holds) {
        fprintf(stderr, "rank %d: line %d\n", rank, line);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}
#define CHECK(condition) check(condition, __LINE__)

/* Some MPIs declare the statuses as an array, and compilers then warn of the constant. */
static MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;

static void complete(int way, MPI_Request *requests)
{
    int flag = 0, index, indices[2], count;
    while (requests[0] != MPI_REQUEST_NULL || requests[1] != MPI_REQUEST_NULL) {
        MPI_Request *open = requests + (requests[0] == MPI_REQUEST_NULL);
        if (way == 0)
            MPI_Wait(open, MPI_STATUS_IGNORE);
        else if (way == 1)
            MPI_Waitall(2, requests, no_statuses);
        else if (way == 2)
            MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
        else if (way == 3)
            MPI_Waitsome(2, requests, &count, indices, no_statuses);
        else if (way == 4)
            MPI_Test(open, &flag, MPI_STATUS_IGNORE);
        else if (way == 5)
            MPI_Testall(2, requests, &flag, no_statuses);
        else if (way == 6)
            MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE);
        else
            MPI_Testsome(2, requests, &count, indices, no_statuses);
    }
}

static void nonblocking(void)
{
    for (int way = 0; way < 8; way++) {
        MPI_Request requests[2];
        (way % 2 ? MPI_Isend : MPI_Issend)(SENDS(1 + way), &requests[0]);
        MPI_Irecv(RECEIVES_ANY, &requests[1]);
        complete(way, requests);
    }
}

static void blocking(void)
{
    static char buffer[4096];
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Request request;
    MPI_Status status;
    for (int tag = 10; tag < 13; tag++) {
        MPI_Irecv(RECEIVES(tag), &request);
        MPI_Barrier(ring);
        (tag == 10 ? MPI_Send : tag == 11 ? MPI_Ssend : MPI_Rsend)(SENDS(tag));
        MPI_Wait(&request, &status);
        CHECK(status.MPI_SOURCE == left && status.MPI_TAG == tag && in[0] == left);
    }
    MPI_Bsend(SENDS(13));
    MPI_Recv(RECEIVES_ANY, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out, 14, MPI_INT, right, 14, RECEIVES_ANY, &status);
    CHECK(status.MPI_SOURCE == left && status.MPI_TAG == 14);
    MPI_Sendrecv_replace(in, 15, MPI_INT, right, 15, left, 15, ring, MPI_STATUS_IGNORE);
    /* The later one is received first. */
    MPI_Bsend(SENDS(16));
    MPI_Bsend(SENDS(17));
    MPI_Recv(RECEIVES(17), MPI_STATUS_IGNORE);
    MPI_Recv(RECEIVES(16), MPI_STATUS_IGNORE);
}

static void probes(void)
{
    MPI_Message message;
    MPI_Request request;
    MPI_Status status;
    int found = 0;
    for (int tag = 20; tag < 24; tag++)
        MPI_Bsend(SENDS(tag));
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, ring, &status);
    MPI_Recv(RECEIVES(status.MPI_TAG), MPI_STATUS_IGNORE);
    while (!found)
        MPI_Iprobe(left, 21, ring, &found, MPI_STATUS_IGNORE);
    MPI_Recv(RECEIVES(21), MPI_STATUS_IGNORE);
    MPI_Mprobe(MPI_ANY_SOURCE, 22, ring, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, ROOM, MPI_INT, &message, MPI_STATUS_IGNORE);
    for (found = 0; !found;)
        MPI_Improbe(left, MPI_ANY_TAG, ring, &found, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(in, ROOM, MPI_INT, &message, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void odd_requests(void)
{
    MPI_Request requests[2 * MANY];
    MPI_Status status;
    int cancelled = 0, values[MANY];
    MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, in, 1, MPI_INT, MPI_PROC_NULL, 0, ring,
                 &status);
    MPI_Irecv(RECEIVES(30), requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Barrier(ring);
    MPI_Issend(SENDS(30), requests);
    MPI_Request_free(requests);
    MPI_Recv(RECEIVES(30), MPI_STATUS_IGNORE);

    MPI_Send_init(SENDS(31), &requests[0]);
    MPI_Recv_init(RECEIVES(31), &requests[1]);
    for (int round = 0; round < 3; round++) {
        MPI_Startall(2, requests);
        MPI_Waitall(2, requests, no_statuses);
    }
    MPI_Wait(requests, MPI_STATUS_IGNORE); /* it is not active */
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);

    for (int i = 0; i < MANY; i++) {
        MPI_Irecv(&values[i], 1, MPI_INT, left, 1, ring, &requests[i]);
        MPI_Isend(SENDS(1), &requests[MANY + i]);
    }
    MPI_Waitall(2 * MANY, requests, no_statuses);
}

/* The even ranks send to the odd ones. */
static void across_groups(void)
{
    MPI_Comm half, both;
    int own;
    MPI_Comm_rank(MPI_COMM_WORLD, &own);
    MPI_Comm_split(MPI_COMM_WORLD, own % 2, own, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - own % 2, 0, &both);
    if (own % 2)
        MPI_Recv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, 40, both, MPI_STATUS_IGNORE);
    else
        MPI_Send(out, 40, MPI_INT, own / 2, 40, both);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* So that a peer's index is not its rank: each sends to the rank below it. */
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &ring);
    MPI_Comm_rank(ring, &rank);
    MPI_Comm_size(ring, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    out[0] = rank;
    nonblocking();
    blocking();
    probes();
    odd_requests();
    across_groups();
    MPI_Finalize();
    return 0;
}
