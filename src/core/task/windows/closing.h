/* When a window may close, and whether it is then complete. */
#ifndef ASK_TASK_WINDOWS_CLOSING_H
#define ASK_TASK_WINDOWS_CLOSING_H

#include "core/task/members/members.h"

struct open_window {
  int64_t number; /* Its start, divided by its length. */
  uint64_t opened_at;
  int64_t opened_on;  /* The same, by the time of day. */
  bool is_live;       /* Its first tuple came at about its own time, by the receiver's clock. */
  uint64_t passed_at; /* When a sender near it was first seen to have passed it, or NEVER. */
  UT_hash_handle hh;
};

struct open_window window_opened(const struct members *members, int64_t number);

struct judgement {
  bool may_close;
  bool is_cut_short;            /* It has been forced to, before its time is over. */
  const struct member *lacking; /* One that may have more for it, or NULL. */
};

/* With `is_forced` it may close in any case. Without `expects_others`, all senders have joined. */
struct judgement window_judge(struct open_window *window, const struct members *members,
                              bool is_forced, bool expects_others);

#endif
