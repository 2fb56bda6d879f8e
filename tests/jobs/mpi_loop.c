/* mpi_loop PATTERN COUNT SLOW_RANK DELAY_MS [hang]
 *
 * Makes COUNT rounds of collectives, with one rank late for each. PATTERN is allreduce, overlap
 * (non-blocking) or reduce (then a broadcast). With "hang" it then says so, and waits. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void communicate(const char *pattern)
{
    int one = 1, sum = 0;
    MPI_Request request;
    if (strcmp(pattern, "overlap") == 0) {
        MPI_Iallreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (strcmp(pattern, "reduce") == 0) {
        MPI_Reduce(&one, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
        MPI_Bcast(&sum, 1, MPI_INT, 0, MPI_COMM_WORLD);
    } else {
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long delay_ms = rank == strtol(argv[3], NULL, 10) ? strtol(argv[4], NULL, 10) : 0;
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
        if (delay_ms)
            usleep(delay_ms * 1000);
        communicate(argv[1]);
    }
    if (argc > 5) {
        printf("hanging %d\n", (int)getpid());
        fflush(stdout);
        pause();
    }
    MPI_Finalize();
    if (rank == 0)
        puts("finished");
    return 0;
}
