/* The start and the end of MPI in this process. */
#include "job.h"
#include "log.h"
#include "policy.h"
#include "process.h"
#include "staging.h"

#include <dlfcn.h>

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, in any language. It takes the
 * oldest last, so the program's own callbacks may still make reductions. */
static int on_finalize(MPI_Comm comm, int key, void *value, void *unused) {
  (void)comm, (void)key, (void)value, (void)unused;
  communicators_close();
  staging_close();
  meeting_close_all();
  log_report(job.rank);
  job_leave();
  return MPI_SUCCESS;
}

static int start(int code, bool sees_calls) {
  log_open();
  if (code || (code = job_join(sees_calls)))
    return code;
  communicators_open();
  staging_open();
  int keyval;
  PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &keyval, NULL);
  PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
  PMPI_Comm_free_keyval(&keyval);
  policy_welcome(MPI_COMM_WORLD);
  return MPI_SUCCESS;
}

static int init(int *argc, char ***argv, bool sees_calls) {
  process_require_one_mpi();
  int (*real)(int *, char ***) = dlsym(RTLD_NEXT, "PMPI_Init");
  return start(real(argc, argv), sees_calls);
}

static int init_thread(int *argc, char ***argv, int required, int *provided, bool sees_calls) {
  process_require_one_mpi();
  int (*real)(int *, char ***, int, int *) = dlsym(RTLD_NEXT, "PMPI_Init_thread");
  return start(real(argc, argv, required, provided), sees_calls);
}

ASK_API int MPI_Init(int *argc, char ***argv) {
  return init(argc, argv, true);
}

ASK_API int MPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  return init_thread(argc, argv, required, provided, true);
}

/* Most Fortran bindings call PMPI's names. Such a rank must still tell the others, which may be in
 * C, that its reductions will go straight to MPI. */
ASK_API int PMPI_Init(int *argc, char ***argv) {
  return init(argc, argv, false);
}

ASK_API int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided) {
  return init_thread(argc, argv, required, provided, false);
}
