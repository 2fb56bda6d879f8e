/* mpi_life FAULT
 *
 * Rank 1 is "late" for MPI_Init for ever, "skips" a duplication in its pair, or "aborts". Before
 * that rank 0 makes more communicators than the others. A rank prints its pid before MPI_Init, and
 * exits with 1 at SIGUSR1. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void give_up(int signal)
{
    (void)signal;
    _exit(1);
}

int main(int argc, char **argv)
{
    const char *launched_as = getenv("RANK");
    int rank;
    MPI_Comm own, pair, copy;
    signal(SIGUSR1, give_up);
    if (strcmp(argv[1], "late") == 0 && launched_as && strcmp(launched_as, "1") == 0)
        pause();
    dprintf(STDOUT_FILENO, "%d\n", (int)getpid());
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        MPI_Comm_dup(MPI_COMM_SELF, &own);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    if (strcmp(argv[1], "aborts") == 0 && rank == 1)
        MPI_Abort(MPI_COMM_WORLD, 7);
    if (rank != 1)
        MPI_Comm_dup(pair, &copy);
    return pause();
}
