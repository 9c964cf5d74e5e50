/* A group's handle: the core's rank behind blocking, thread-safe calls. */
#ifndef ASK_API_GROUP_H
#define ASK_API_GROUP_H

#include "api/driver.h"
#include "core/group/rank/rank.h"
#include "io/listener.h"

struct ask_group {
  ask_context *context;
  bool shares_context;
  struct failure failure; /* Of opening, while there is no rank. */

  /* Under the context's lock. */
  struct group_rank *rank;
  struct listener *listener;
  struct bell bell;
  pthread_cond_t changed;
  int event_fd;
  uint64_t calls_noticed; /* Of those that the rank has completed. */
};

/* ASK_OK if the handle has a rank, and is this process's. */
int group_status(const ask_group *group);
/* Called locked. */
void group_update_fd(const ask_group *group);
/* Called locked. Leaves the rank gone, so that it holds no buffer. */
int group_fail(ask_group *group, const struct failure *why);

#endif
