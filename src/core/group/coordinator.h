/* Where a group's ranks meet: in `ask switch`, or in rank 0. It gives them a pool, matches their
 * calls, and tells them all when one fails. */
#ifndef ASK_GROUP_COORDINATOR_H
#define ASK_GROUP_COORDINATOR_H

#include "core/group/countdown.h"
#include "core/group/echo.h"
#include "core/group/pool_lease.h"

#define SHARE_RUN_ID "if separate commands launch a job's ranks, give them all the same ASK_RUN"

struct delegate {
  struct coordinator *coordinator;
  struct session session;
  ask_address peer;
  struct echo echo;
  bool has_entered, is_ready, requires_switch, avoids_switch;
  uint64_t process, leaf, completed;
  uint32_t pending;
  struct message_ready ready;
};

struct coordinator {
  struct actor actor;
  struct node *node;
  const void *listener;
  struct message_enter terms; /* Of the first rank to come. */
  uint64_t id, opened_at;
  struct countdown hold;  /* Before it forms, or before it ends after a collision. */
  struct title other_run; /* That ranks of its name had while it waited for its own. */
  bool is_formed, has_collided, has_leaver;
  uint32_t entered, ready, leaver;
  struct failure failure;
  struct pool_lease lease;
  bool is_interleaved; /* Some leaf's ranks are not consecutive, so the switches' tree reorders. */
  struct proposal *proposals;
  uint64_t calls; /* That have begun. */
  struct coordinator *prev, *next;
  struct delegate ranks[];
};

/* For the node. */
void coordinator_on_enter(struct link *link, const struct message *message);
void coordinators_end(struct node *node, const struct failure *why);
void coordinators_lose_pools(struct node *node, const char *reason);

/* admission.c: answers a rank that has entered. A leaf does so too. */
void send_admitted(struct session *session, uint64_t probe_token);

/* For admission.c. These fail only without memory. The rank's place must be free. */
struct coordinator *coordinator_open(const struct link *link, const struct message_enter *terms);
bool coordinator_admit(struct coordinator *self, struct link *link, const struct message *message);

/* formation.c: sends each rank its terms. */
void coordinator_form(struct coordinator *self);

/* proposals.c */
void coordinator_on_post(struct coordinator *self, uint32_t rank, const struct message_post *post);
void coordinator_check_proposals(struct coordinator *self);
void coordinator_drop_proposals(struct coordinator *self);

struct rank_list {
  char text[96];
};

/* Such as "rank 2" or "ranks 1, 3, ...". `is_named` has an element for each rank. */
struct rank_list rank_list_of(const bool *is_named, uint32_t ranks);

#endif
