/* Preloaded before the shim, it loads the library GPU_DRIVER once MPI has started. From then on it
 * ends the process if libask is given any array but one that MPI has just copied. */
#include <ask/allreduce.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

static _Thread_local void *copied;
static bool has_driver;

ASK_API int MPI_Comm_size(MPI_Comm comm, int *size) {
  if (!has_driver && !(has_driver = dlopen(getenv("GPU_DRIVER"), RTLD_LAZY)))
    abort();
  return PMPI_Comm_size(comm, size);
}

ASK_API int PMPI_Sendrecv(const void *in, int in_count, MPI_Datatype in_type, int to, int in_tag,
                          void *out, int out_count, MPI_Datatype out_type, int from, int out_tag,
                          MPI_Comm comm, MPI_Status *status) {
  __typeof__(PMPI_Sendrecv) *real = dlsym(RTLD_NEXT, "PMPI_Sendrecv");
  copied = out;
  return real(in, in_count, in_type, to, in_tag, out, out_count, out_type, from, out_tag, comm,
              status);
}

int ask_call_start(ask_call **call, ask_group *group, const ask_call_options *options) {
  __typeof__(ask_call_start) *real = dlsym(RTLD_NEXT, "ask_call_start");
  if (has_driver && (options->in != copied || (options->out && options->out != copied)))
    abort();
  return real(call, group, options);
}
