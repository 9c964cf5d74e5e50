#include "staging.h"

#include "job.h"
#include "process.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

static MPI_Comm alone; /* None of the program's receives can match a message on it. */

void staging_open(void) {
  PMPI_Comm_dup(MPI_COMM_SELF, &alone);
  PMPI_Comm_set_errhandler(alone, MPI_ERRORS_ARE_FATAL);
}

void staging_close(void) {
  PMPI_Comm_free(&alone);
}

/* Threads that copy at once differ in their tags. */
static void copy(char *to, const char *from, size_t size) {
  enum { MOST_BYTES = 1 << 30, TAGS = 32768 };
  static atomic_uint copies;
  int tag = (int)(copies++ % TAGS);
  for (size_t at = 0; at < size; at += MOST_BYTES) {
    int count = (int)MIN(size - at, MOST_BYTES);
    PMPI_Sendrecv(from + at, count, MPI_BYTE, 0, tag, to + at, count, MPI_BYTE, 0, tag, alone,
                  MPI_STATUS_IGNORE);
  }
}

struct staging staging_begin(const void *in, void *out, size_t size) {
  if (!process_has_gpu_driver())
    return (struct staging){0};
  struct staging self = {job_allocate(size), out, size};
  copy(self.copy, in, size);
  return self;
}

void staging_end(const struct staging *self, bool has_succeeded) {
  if (self->out && has_succeeded)
    copy(self->out, self->copy, self->size);
  free(self->copy);
}
