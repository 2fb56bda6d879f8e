/* mpi_stuck FAULT
 *
 * Prints its process group and makes five allreduces. At the sixth, rank 1 is "absent" (also
 * "absent_from_request"), calls "barrier", or does "stop" itself. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int rank, one = 1, sum;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("%d\n", (int)getpgrp());
    fflush(stdout);
    for (int round = 0; round < 5 + (rank != 1); round++) {
        if (strcmp(argv[1], "absent_from_request") == 0) {
            MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        }
    }
    if (strcmp(argv[1], "barrier") == 0)
        MPI_Barrier(MPI_COMM_WORLD);
    if (strcmp(argv[1], "stop") == 0)
        raise(SIGSTOP);
    return pause();
}
