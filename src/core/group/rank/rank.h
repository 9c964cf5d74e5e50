/* One rank of a group: it joins, has its calls matched by the coordinator, and runs them. */
#ifndef ASK_GROUP_RANK_RANK_H
#define ASK_GROUP_RANK_RANK_H

#include "core/group/rank/chunk_window.h"
#include "core/group/rank/redo.h"
#include "core/net/dial.h"
#include "core/net/probe.h"
#include "core/switch/choice.h"

struct rank_config {
  struct message_enter terms;
  struct endpoint coordinator;
  struct backend_choice backend;
  struct user_kernels kernels;
  bool is_at_rank_0, staggers;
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
  char farewell[FAILURE_MESSAGE_SIZE]; /* Why a group that did not fail takes no more calls. */
  char refusal[FAILURE_MESSAGE_SIZE];  /* By a group of another run, which may have ended since. */
  uint64_t opened_at;
  struct dial dial;
  struct session session;
  struct sink echoes;
  struct probe probe;
  bool is_probing_again, is_tunnelled;
  uint64_t path_checked_at;

  struct message_formed formed;

  struct chunk_window to_switch;
  struct butterfly hosts;
  struct call *calls;
  struct redoing redoing;
  uint64_t started, begun, completed, reported, on_hosts;
  bool has_used_switch;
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
