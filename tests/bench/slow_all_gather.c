/* A library to preload, which makes every MPI_Allgather take SLOWER_PERCENT longer than it did. A share,
 * unlike a fixed delay, stays true while a shared machine's speed moves. */
#include <mpi.h>
#include <stdlib.h>

int MPI_Allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                  MPI_Datatype recvtype, MPI_Comm comm)
{
    const char *percent = getenv("SLOWER_PERCENT");
    double factor = 1 + (percent ? strtod(percent, NULL) / 100 : 0), start = MPI_Wtime();
    int code = PMPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm);
    for (double end = start + (MPI_Wtime() - start) * factor; MPI_Wtime() < end;)
        continue;
    return code;
}
