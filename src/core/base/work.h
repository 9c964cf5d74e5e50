/* Work that needs no node, and so may run on any thread while the node goes on. */
#ifndef ASK_BASE_WORK_H
#define ASK_BASE_WORK_H

#include "core/base/base.h"

struct work {
  /* Does about a millisecond of it at most. Once this has returned false, the work may be gone. */
  bool (*step)(struct work *work);
  struct work *prev, *next; /* For the workers. */
};

/* A node's host provides these. Both calls may come from any thread. */
struct workers {
  /* Has one thread at a time step it, until it is done. */
  void (*offer)(struct workers *workers, struct work *work);
  /* Wakes the actors that watch work. */
  void (*notify)(struct workers *workers);
  size_t small_work; /* Fewer bytes than this are not worth waking a thread for. */
};

#endif
