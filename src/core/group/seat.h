/* A rank's claim to one of the copies that a device makes of each result for its port. It tries
 * them in turn, since other ranks may be behind the same port. */
#ifndef ASK_GROUP_SEAT_H
#define ASK_GROUP_SEAT_H

#include "core/group/messages.h"
#include "core/node.h"

enum seat_stage { SEAT_TAKEN, SEAT_WANTED, SEAT_DENIED };

struct seat_claim {
  enum seat_stage stage;
  uint32_t number;
  uint64_t asked_at, pause, deadline;
};

struct seat_claim seat_claim_of(uint64_t now, uint64_t timeout);
void seat_step(struct seat_claim *claim, struct node *node, struct actor *owner,
               const struct pool_place *place);
void seat_on_answer(struct seat_claim *claim, const struct frame *answer);

#endif
