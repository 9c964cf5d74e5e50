/* One rank of a group: it joins, runs its calls, and finds rank 0 if its switch is lost. */
#ifndef ASK_GROUP_RANK_RANK_H
#define ASK_GROUP_RANK_RANK_H

#include "core/group/rank/dispatch.h"
#include "core/net/dial.h"
#include "core/switch/choice.h"

struct rank_config {
  struct message_enter terms;
  struct endpoint coordinator;
  struct backend_choice backend;
  struct user_kernels kernels;
  struct shared_memory *memory; /* Or NULL. It outlives the rank. */
  bool staggers;
  void (*on_change)(void *user); /* A call has ended, or the rank's stage has changed. */
  void *user;
};

enum rank_stage { RANK_ENTERING, RANK_PROBING, RANK_WAITING, RANK_WORKING, RANK_GONE };

struct group_rank {
  struct actor actor;
  struct node *node;
  struct rank_config config;
  enum rank_stage stage;
  struct failure failure;
  struct failure loss;                 /* Of its switch. */
  char farewell[FAILURE_MESSAGE_SIZE]; /* Why a group that did not fail takes no more calls. */
  char refusal[FAILURE_MESSAGE_SIZE];  /* By a group of another run, which may have ended since. */
  bool is_dialling;
  uint64_t dialling_since;
  struct dial dial;
  struct session session;

  struct routing routing;
  struct carriers carriers;
  struct dispatch dispatch;
};

/* NULL without memory. */
struct group_rank *rank_open(struct node *node, const struct rank_config *config);
/* It is gone once no other rank needs it. */
void rank_leave(struct group_rank *rank);
/* Fails the group, unless the rank is gone. */
void rank_close(struct group_rank *rank);
void rank_fail(struct group_rank *rank, const struct failure *why);

/* The call is the rank's until it is handed back, or the rank is gone. */
void rank_start_call(struct group_rank *rank, struct call *call);

#endif
