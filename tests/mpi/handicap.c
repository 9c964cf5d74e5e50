/* Preloaded before the shim, it slows the side that HANDICAP names, so that a race has a sure end.
 * It counts on the first race coming after 256 calls, and leaves those before it alone. */
#include <ask/allreduce.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { CALLS_BEFORE_THE_RACE = 255, DELAY_US = 400000 };

static void delay_if(const char *side) {
  const char *slowed = getenv("HANDICAP");
  if (slowed && strcmp(slowed, side) == 0)
    usleep(DELAY_US);
}

ASK_API int PMPI_Allreduce(const void *in, void *out, int count, MPI_Datatype datatype, MPI_Op op,
                           MPI_Comm comm) {
  static int sums;
  __typeof__(PMPI_Allreduce) *real = dlsym(RTLD_NEXT, "PMPI_Allreduce");
  if (op == MPI_SUM && ++sums > CALLS_BEFORE_THE_RACE)
    delay_if("mpi");
  return real(in, out, count, datatype, op, comm);
}

int ask_call_start(ask_call **call, ask_group *group, const ask_call_options *options) {
  __typeof__(ask_call_start) *real = dlsym(RTLD_NEXT, "ask_call_start");
  delay_if("libask");
  return real(call, group, options);
}
