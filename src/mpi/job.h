/* What the ranks of MPI_COMM_WORLD agree on as MPI starts, whatever their environments say. */
#ifndef ASK_MPI_JOB_H
#define ASK_MPI_JOB_H

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The lowest of the ranks' modes holds. */
enum mode { MODE_MISSPELT = -1, MODE_NEVER, MODE_AUTO, MODE_ALWAYS };

extern struct job {
  enum mode mode;
  int rank;
  uint64_t *hosts; /* By rank. */
  bool has_switch, has_key_files, has_fortran;
  struct {
    uint64_t run;
    uint8_t secret[32];
  } drawn;
} job;

/* Collective. `sees_calls` is false in a rank whose reductions will go round the shim. */
int job_join(bool sees_calls);
void job_leave(void);

/* One turn of a loop that waits for libask. Another rank may need this one's messages first. */
void job_drive_mpi(void);

/* Zeroed. Aborts the job without memory, since one rank cannot turn to MPI alone. */
void *job_allocate(size_t size);

#endif
