/* The link of a sharded report or merge. It is a library of its own, so that the program starts
 * where there is no MPI. */
#include "base/tasks/link.h"

#include <mpi.h>

#include "base/numbers.h"

/* MPI's own waits spin, on a core that the reading threads need. So this one spins only briefly,
 * and then sleeps for a small part of the time that it has already waited. */
#define SPIN (50 * MICROSECOND)
#define MAX_SLEEP (2 * MILLISECOND)
#define SLEEP_DIVISOR 16

static bool await(MPI_Request *request, int64_t timeout)
{
    int done = 0;
    for (int64_t since = monotonic_ns();
         PMPI_Test(request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done;) {
        int64_t waited = monotonic_ns() - since;
        if (waited > timeout)
            break;
        if (waited > SPIN)
            nanosleep(&(struct timespec){0, min64(waited / SLEEP_DIVISOR, MAX_SLEEP)}, NULL);
    }
    return done;
}

static bool send_to(int to, const void *bytes, size_t length, int64_t timeout)
{
    MPI_Request request;
    PMPI_Isend(bytes, (int)length, MPI_BYTE, to, 0, MPI_COMM_WORLD, &request);
    return await(&request, timeout);
}

static bool receive_from(int from, void *bytes, size_t length, int64_t timeout)
{
    MPI_Request request;
    PMPI_Irecv(bytes, (int)length, MPI_BYTE, from, 0, MPI_COMM_WORLD, &request);
    return await(&request, timeout);
}

static void close_link(void)
{
    PMPI_Finalize();
}

static void abort_all(int status)
{
    PMPI_Abort(MPI_COMM_WORLD, status);
}

link_opener ddptrace_link_open;

bool ddptrace_link_open(struct link *link)
{
    int threading;
    *link = (struct link){.send = send_to, receive_from, close_link, abort_all};
    return PMPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading) == MPI_SUCCESS &&
           PMPI_Comm_rank(MPI_COMM_WORLD, &link->self) == MPI_SUCCESS &&
           PMPI_Comm_size(MPI_COMM_WORLD, &link->size) == MPI_SUCCESS;
}
