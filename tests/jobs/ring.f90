program ring
    use mpi
    implicit none
    integer :: rank, error, sent(2), received(2), requests(2)

    call MPI_Init(error)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
    sent = rank
    call MPI_Sendrecv(sent, 1, MPI_INTEGER, 1 - rank, 1, received, 2, MPI_INTEGER, &
                      MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
    call MPI_Irecv(received, 2, MPI_INTEGER, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, requests(1), error)
    call MPI_Isend(sent, 2, MPI_INTEGER, 1 - rank, 2, MPI_COMM_WORLD, requests(2), error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call MPI_Finalize(error)
end program
