#include "job.h"

#include "log.h"
#include "process.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct job job;

/* What each rank tells the others. */
enum fact { MODE, SEES_CALLS, SWITCH, KEY_FILE, FORTRAN, GPU, FACTS };

static const char *setting(const char *variable) {
  const char *value = secure_getenv(variable);
  return value && *value ? value : NULL;
}

static enum mode read_mode(void) {
  static const char *const names[] = {"never", "auto", "always"};
  const char *value = setting("ASK_MPI");
  for (enum mode mode = MODE_NEVER; mode <= MODE_ALWAYS; mode++)
    if (strcmp(value ? value : "auto", names[mode]) == 0)
      return mode;
  log_line(ASK_LOG_ERROR, "ASK_MPI is \"%s\", and must be auto, always or never", value);
  return MODE_MISSPELT;
}

static void say_once(bool applies, ask_log_level level, const char *message) {
  if (applies && job.rank == 0)
    log_line(level, "%s", message);
}

static void settle(const int least[FACTS], const int most[FACTS]) {
  job.mode = least[MODE];
  job.has_switch = least[SWITCH];
  job.has_key_files = least[KEY_FILE];
  job.has_fortran = most[FORTRAN];
  say_once(job.mode != MODE_MISSPELT && least[MODE] != most[MODE], ASK_LOG_WARN,
           "the ranks differ in ASK_MPI, so the first of never, auto and always holds for all");
  if (job.mode <= MODE_NEVER)
    return;
  bool may_have_gpu_buffers = job.mode == MODE_AUTO && most[GPU];
  if (!least[SEES_CALLS] || may_have_gpu_buffers)
    job.mode = MODE_NEVER;
  say_once(!least[SEES_CALLS], least[MODE] == MODE_ALWAYS ? ASK_LOG_WARN : ASK_LOG_INFO,
           "MPI keeps all calls: a rank goes round MPI's C names, as Fortran may");
  say_once(may_have_gpu_buffers, ASK_LOG_INFO,
           "MPI keeps all calls: buffers may be on a GPU. If none is, set ASK_MPI=always");
  say_once(least[SWITCH] != most[SWITCH], ASK_LOG_WARN,
           "only some ranks have ASK_SWITCH, so none uses it: have mpirun pass it to all");
}

static void share_hosts_and_secret(void) {
  int ranks;
  PMPI_Comm_size(MPI_COMM_WORLD, &ranks);
  job.hosts = job_allocate((size_t)ranks * sizeof *job.hosts);
  uint64_t host = process_host();
  PMPI_Allgather(&host, 1, MPI_UINT64_T, job.hosts, 1, MPI_UINT64_T, MPI_COMM_WORLD);
  if (job.rank == 0 && getentropy(&job.drawn, sizeof job.drawn) != 0) {
    log_line(ASK_LOG_ERROR, "the system gives no random bytes for the job's secret");
    PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  }
  PMPI_Bcast(&job.drawn, sizeof job.drawn, MPI_BYTE, 0, MPI_COMM_WORLD);
}

int job_join(bool sees_calls) {
  PMPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
  int least[FACTS], most[FACTS];
  int own[FACTS] = {[MODE] = read_mode(),
                    [SEES_CALLS] = sees_calls,
                    [SWITCH] = setting("ASK_SWITCH") != NULL,
                    [KEY_FILE] = setting("ASK_KEY_FILE") != NULL,
                    [FORTRAN] = process_has_fortran_bindings(),
                    [GPU] = process_has_gpu_driver()};
  PMPI_Allreduce(own, least, FACTS, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  PMPI_Allreduce(own, most, FACTS, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  settle(least, most);
  if (job.mode == MODE_MISSPELT) {
    PMPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_ARG);
    return MPI_ERR_ARG;
  }
  if (job.mode != MODE_NEVER)
    share_hosts_and_secret();
  return MPI_SUCCESS;
}

void job_leave(void) {
  free(job.hosts);
  job = (struct job){.mode = MODE_NEVER};
}

/* A probe makes progress if it finds nothing, though in MPICH not on MPI_COMM_SELF. */
void job_drive_mpi(void) {
  enum { UNLIKELY_TAG = 29741 };
  PMPI_Iprobe(job.rank, UNLIKELY_TAG, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
  sched_yield();
}

void *job_allocate(size_t size) {
  void *memory = calloc(1, size);
  if (memory)
    return memory;
  log_line(ASK_LOG_ERROR, "out of memory");
  PMPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  abort();
}
