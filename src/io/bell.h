/* Shared memory for one rank, and the socket by which its neighbours hand it that and wake it.
 * Neither has a name in any file system, so both end with their last process. */
#ifndef ASK_IO_BELL_H
#define ASK_IO_BELL_H

#include "core/group/rank/paths/shared_memory.h"
#include "io/loop.h"

#include <stdatomic.h>

struct bell {
  struct shared_memory memory;
  struct loop *loop;
  struct watch socket;
  const struct neighbours *neighbours;
  int file; /* Or -1. The leader keeps it until all have it, and any other until it is mapped. */
  bool has_lost_file; /* It came when no descriptor was free. */
  uint32_t handed;
  void *mapping;
  size_t size;
  atomic_uint *state; /* Its own, once the memory is mapped. */
};

/* Returns false where the system has no such thing, or no descriptor left. */
bool bell_open(struct bell *self, struct loop *loop);
/* Accepts one that is all zeros. */
void bell_close(struct bell *self);

/* For a thread that waits on the bell itself. While it is watched, a ring costs no system call.
 * Returns whether it had rung, and the caller must then call bell_answer(). */
bool bell_watch(atomic_uint *state, bool is_watched);
bool bell_has_rung(const atomic_uint *state);
void bell_answer(struct bell *self);

#endif
