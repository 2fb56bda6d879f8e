/* Uses an MPI 4 call if the library has it, as mpi4py's wheels do, and says which it used. */
#include <mpi.h>
#include <stdio.h>

// NOLINTNEXTLINE(readability-redundant-declaration)
__attribute__((weak)) int MPI_Allreduce_c(const void *, void *, MPI_Count, MPI_Datatype, MPI_Op,
                                          MPI_Comm);

int main(int argc, char **argv)
{
    int one = 1, sum = 0;
    MPI_Init(&argc, &argv);
    if (MPI_Allreduce_c)
        MPI_Allreduce_c(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    else
        MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    puts(MPI_Allreduce_c ? "wide" : "classic");
    MPI_Finalize();
    return sum != 2;
}
