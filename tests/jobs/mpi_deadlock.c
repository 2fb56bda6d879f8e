/* mpi_deadlock FAULT
 *
 * Three ranks make five allreduces, and then rank 1 meets the fault. Each is a function, so that a
 * stack names it. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define FAULT static __attribute__((noinline)) void

static int rank, one = 1;

FAULT lock(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (int i = 0; rank == 1 && i < 2; i++)
        pthread_mutex_lock(&mutex);
    one = 1; /* no tail call */
}

FAULT crossed_receives(void)
{
    if (rank) {
        MPI_Recv(&one, 1, MPI_INT, 3 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&one, 1, MPI_INT, 3 - rank, 0, MPI_COMM_WORLD);
    }
    one = 1;
}

FAULT segfault(void)
{
    if (rank == 1)
        raise(SIGSEGV);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0, sum; round < 6; round++) {
        if (round == 5 && strcmp(argv[1], "lock") == 0)
            lock();
        if (round == 5 && strcmp(argv[1], "crossed_receives") == 0)
            crossed_receives();
        if (round == 5 && strcmp(argv[1], "segfault") == 0)
            segfault();
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
