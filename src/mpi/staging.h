/* libask cannot read a GPU's memory, and one rank cannot turn to MPI alone. So a rank that has a
 * GPU's driver lets MPI, which can, copy each array to the host and back. */
#ifndef ASK_MPI_STAGING_H
#define ASK_MPI_STAGING_H

#include <stdbool.h>
#include <stddef.h>

struct staging {
  void *copy; /* NULL if the program's own buffers serve. */
  void *out;
  size_t size;
};

void staging_open(void);
void staging_close(void);

/* `out` is NULL in a rank that gets no result. */
struct staging staging_begin(const void *in, void *out, size_t size);
void staging_end(const struct staging *self, bool has_succeeded);

#endif
