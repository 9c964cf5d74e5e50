/* A task with windows and a number of senders, which is over when they are. */
#ifndef ASK_TASK_WINDOWS_RUN_H
#define ASK_TASK_WINDOWS_RUN_H

#include "core/task/members/members.h"

struct run {
  uint32_t joined;
  uint64_t joined_at;     /* When that last changed. Its owner sets it first. */
  bool is_over;           /* All of its senders have finished. */
  struct failure failure; /* For when it has given out all that it has. */
};

/* These accept senders that come and go, whose run is never over. */
void run_step(struct run *self, const struct members *members);
/* Refuses a sender too many. `known` is its member, or NULL. */
void run_check_newcomer(const struct members *members, const struct member *known,
                        struct failure *why);
/* A sender with no id would be run again whole. */
bool run_cannot_resume(const struct members *members);
bool run_has_begun(const struct members *members);
/* For one that is ending: whether the next run is a new job, as after a batch task. */
bool run_leaves_nothing(const struct run *self, const struct members *members);
/* Before the last save. If it has come to an end, its senders do not count for the next. */
void run_retire(const struct run *self, struct members *members);

#endif
