/* mpi_long_run STEPS FIRST_SLOW LAST_SLOW LATE_MS STALL_STEP [hang]
 *
 * Marked steps of 20 allreduces. Rank 1 is late in the slow steps, and rank 0 stops for 1.5 s
 * in the stall's. With "hang", rank 1 then stays away from the next allreduce. */
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"

static void allreduce(void)
{
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    void (*mark_step)(int64_t, int64_t) = dlsym(RTLD_DEFAULT, "ddptrace_step");
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long steps = strtol(argv[1], NULL, 10), first_slow = strtol(argv[2], NULL, 10),
         last_slow = strtol(argv[3], NULL, 10), late_ms = strtol(argv[4], NULL, 10),
         stall = strtol(argv[5], NULL, 10);
    int64_t start = monotonic_ns();
    for (long step = 0; step < steps; step++) {
        if (rank == 1 && step >= first_slow && step <= last_slow)
            usleep((useconds_t)late_ms * 1000);
        if (rank == 0 && step == stall)
            usleep(1500000);
        for (int call = 0; call < 20; call++)
            allreduce();
        int64_t end = monotonic_ns();
        mark_step(start, end);
        start = end;
    }
    if (argc > 6 && rank == 1) {
        puts("hanging");
        fflush(stdout);
        pause();
    }
    allreduce();
    MPI_Finalize();
    return 0;
}
