/* mpi_watched FOLDER DELAY_MS
 *
 * Makes an allreduce every 50 ms, and obeys files in the folder. While "slow" exists, rank 1 is
 * late by DELAY_MS. While "stuck" does, it stands still. With "stop", the job ends. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_told(const char *folder, const char *name)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int stops = 0; !stops;) {
        usleep(50 * 1000);
        if (rank == 1 && is_told(argv[1], "slow"))
            usleep(strtol(argv[2], NULL, 10) * 1000);
        while (rank == 1 && is_told(argv[1], "stuck"))
            usleep(200 * 1000);
        stops = is_told(argv[1], "stop");
        MPI_Allreduce(MPI_IN_PLACE, &stops, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    MPI_Finalize();
    return 0;
}
