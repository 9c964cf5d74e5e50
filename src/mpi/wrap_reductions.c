/* The calls that libask may take. */
#include "log.h"
#include "policy.h"
#include "requests.h"

static int run(const struct reduction *call, MPI_Comm comm) {
  return reduction_run(call) ? communicator_raise(comm, communicator_error(call->communicator))
                             : MPI_SUCCESS;
}

/* MPI 4 has each call a second time for long arrays, and one rank's may match another's first. */
#define WRAP_REDUCTIONS(suffix, count_type)                                                        \
  ASK_API int MPI_Allreduce##suffix(const void *in, void *out, count_type count,                   \
                                    MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {             \
    if (count < policy_fewest_elements)                                                            \
      return PMPI_Allreduce##suffix(in, out, count, datatype, op, comm);                           \
    struct reduction call = {ASK_ALLREDUCE, in, out, count, datatype, .op = op};                   \
    return log_count(CALL_ALLREDUCE, policy_takes(&call, comm, true))                              \
               ? run(&call, comm)                                                                  \
               : PMPI_Allreduce##suffix(in, out, count, datatype, op, comm);                       \
  }                                                                                                \
                                                                                                   \
  ASK_API int MPI_Reduce##suffix(const void *in, void *out, count_type count,                      \
                                 MPI_Datatype datatype, MPI_Op op, int root, MPI_Comm comm) {      \
    if (count < policy_fewest_elements)                                                            \
      return PMPI_Reduce##suffix(in, out, count, datatype, op, root, comm);                        \
    struct reduction call = {ASK_REDUCE_TO_ROOT, in, out, count, datatype, op, .root = root};      \
    return log_count(CALL_REDUCE, policy_takes(&call, comm, true))                                 \
               ? run(&call, comm)                                                                  \
               : PMPI_Reduce##suffix(in, out, count, datatype, op, root, comm);                    \
  }                                                                                                \
                                                                                                   \
  ASK_API int MPI_Iallreduce##suffix(const void *in, void *out, count_type count,                  \
                                     MPI_Datatype datatype, MPI_Op op, MPI_Comm comm,              \
                                     MPI_Request *request) {                                       \
    struct reduction call = {ASK_ALLREDUCE, in, out, count, datatype, .op = op};                   \
    return log_count(CALL_IALLREDUCE, request && policy_takes(&call, comm, false))                 \
               ? request_start(&call, request)                                                     \
               : PMPI_Iallreduce##suffix(in, out, count, datatype, op, comm, request);             \
  }

WRAP_REDUCTIONS(, int)
#if MPI_VERSION >= 4
WRAP_REDUCTIONS(_c, MPI_Count)
#endif
