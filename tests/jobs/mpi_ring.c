/* Ranks in a ring: mpi_ring PATTERN STEPS WORK_US SLOW_RANK EXTRA_US BYTES
 * [SKIPPING_RANK]. After the steps, the skipping rank sleeps and the others go on. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, left, right, bytes, work_us;
static char *out, *in[2];

static void work(void)
{
    if (work_us)
        usleep(work_us);
}

static void in_turn(void)
{
    work();
    if (rank % 2 == 0)
        MPI_Send(out, bytes, MPI_BYTE, right, 7, MPI_COMM_WORLD);
    MPI_Recv(in[0], bytes, MPI_BYTE, left, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank % 2)
        MPI_Send(out, bytes, MPI_BYTE, right, 7, MPI_COMM_WORLD);
}

static void shift(void)
{
    work();
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, 7, in[0], bytes, MPI_BYTE, left, 7, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* Too many messages to record them all, and a collective. */
static void flood(void)
{
    work();
    for (int i = 0; i < 2000; i++)
        MPI_Sendrecv(out, bytes, MPI_BYTE, right, 7, in[0], bytes, MPI_BYTE, left, 7,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

static void probe(void)
{
    MPI_Request request;
    work();
    MPI_Isend(out, bytes, MPI_BYTE, right, 7, MPI_COMM_WORLD, &request);
    MPI_Probe(left, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(in[0], bytes, MPI_BYTE, left, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void post_halo(MPI_Request *requests)
{
    MPI_Irecv(in[0], bytes, MPI_BYTE, left, 7, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(in[1], bytes, MPI_BYTE, right, 8, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(out, bytes, MPI_BYTE, right, 7, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(out, bytes, MPI_BYTE, left, 8, MPI_COMM_WORLD, &requests[3]);
}

/* The work overlaps the transfers. */
static void halo(void)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    post_halo(requests);
    work();
    MPI_Waitall(4, requests, statuses);
}

static void polled(void)
{
    MPI_Request requests[4];
    MPI_Status statuses[4];
    work();
    post_halo(requests);
    for (int done = 0; !done;)
        MPI_Testall(4, requests, &done, statuses);
} // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it knows no tests

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv)
{
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    int steps = number(argv[2]);
    work_us = number(argv[3]) + (rank == number(argv[4]) ? number(argv[5]) : 0);
    bytes = number(argv[6]);
    out = calloc(3, bytes);
    in[0] = out + bytes;
    in[1] = in[0] + bytes;
    void (*step)(void) = !strcmp(argv[1], "turns")   ? in_turn
                         : !strcmp(argv[1], "shift") ? shift
                         : !strcmp(argv[1], "flood") ? flood
                         : !strcmp(argv[1], "probe") ? probe
                         : !strcmp(argv[1], "halo")  ? halo
                                                     : polled;
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int i = 0; i < steps; i++)
        step();
    if (rank == 0)
        printf("%.0f ns a step\n", (MPI_Wtime() - start) / steps * 1e9);
    fflush(stdout);
    if (argc > 7 && rank == number(argv[7]))
        pause();
    for (int i = 0; argc > 7 && i < size; i++)
        step();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    free(out);
    return 0;
}
