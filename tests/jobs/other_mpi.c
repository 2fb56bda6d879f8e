/* Built as a library, it stands in for an MPI with handles of its own. Built with -DPROGRAM, it
 * uses that library. */
int MPI_Init(int *argc, char ***argv);
int MPI_Allreduce(const long *in, long *out, int count, long type, long op, long comm);

#ifdef PROGRAM
int main(void)
{
    long in = 1, out = 0;
    return MPI_Init(0, 0) || MPI_Allreduce(&in, &out, 2, 3, 4, 5L << 40) != 7 || out != 15;
}
#else
int MPI_Init(int *argc, char ***argv)
{
    return argc || argv;
}

int MPI_Allreduce(const long *in, long *out, int count, long type, long op, long comm)
{
    *out = *in + count + type + op + (comm >> 40);
    return 7;
}
#endif
