/* NCCL's arithmetic on MPI: the library's operators where they agree with it, and ours elsewhere. */
#ifndef CR_REPLAY_MPI_REDUCTIONS_H
#define CR_REPLAY_MPI_REDUCTIONS_H

#include "schema/kinds.h"

#include <mpi.h>
#include <stddef.h>

/* A type that MPI lacks travels as the unsigned integer of its size. */
extern const MPI_Datatype cr_mpi_datatypes[CR_DTYPE_COUNT];

/* Our function for this reduction, or NULL where `cr_mpi_builtin_op` gives NCCL's result.
 * Both take an average for a sum: the caller scales before it, or divides after it. */
MPI_User_function *cr_mpi_own_function(cr_dtype dtype, cr_redop redop);
MPI_Op cr_mpi_builtin_op(cr_dtype dtype, cr_redop redop);

/* Multiplies floating elements by 1/`members`, itself rounded to the type. `to` may be `from`. */
void cr_mpi_scale(cr_dtype dtype, uint32_t members, const void *from, void *to, size_t elems);

/* Divides integer elements by `members`, toward zero. */
void cr_mpi_divide(cr_dtype dtype, uint32_t members, void *data, size_t elems);

#endif
