/* Where one group's ranks meet: in `ask switch`, or in rank 0. It gives them a pool, matches their
 * tagged calls, and tells them all when one fails. If the switch is lost, the ranks meet at another
 * in rank 0, which goes on from what they tell it. */
#ifndef ASK_GROUP_COORDINATOR_COORDINATOR_H
#define ASK_GROUP_COORDINATOR_COORDINATOR_H

#include "core/group/coordinator/countdown.h"
#include "core/group/coordinator/formation.h"
#include "core/group/coordinator/proposals.h"
#include "core/group/coordinator/standings.h"

#define SHARE_RUN_ID "if separate commands launch a job's ranks, give them all the same ASK_RUN"

struct coordinator {
  struct actor actor;
  struct node *node;
  const void *listener;
  uint64_t id, opened_at;
  struct countdown hold;  /* Before it forms, or before it ends after a collision. */
  struct title other_run; /* That ranks of its name had while it waited for its own. */
  bool has_collided;
  struct failure failure;
  struct roster roster;
  struct formation formation;
  struct orders orders;
  struct proposals proposals;
  struct standings standings;
  struct coordinator **list, *prev, *next;
};

/* It is in the list until it ends. NULL without memory. */
struct coordinator *coordinator_open(struct coordinator **list, struct controller *controller,
                                     struct user_kernels kernels, const struct link *link,
                                     const struct message_enter *terms);
void coordinator_end(struct coordinator *self, const struct failure *why);

/* The rank's place must be free. Without memory, it refuses the rank and fails the group. */
void coordinator_admit(struct coordinator *self, struct link *link, const struct message *message);
/* Fails the group, whose ranks hear of it once the countdown is over. */
void coordinator_collide(struct coordinator *self, const struct failure *why,
                         struct countdown hold);
void coordinator_note_other_run(struct coordinator *self, const struct message_enter *other);

/* Whether ranks of another job could have come to it. */
static inline bool coordinator_may_be_mixed(const struct coordinator *self) {
  return self->roster.terms.ranks > 1 && !self->roster.terms.is_unique;
}

#endif
