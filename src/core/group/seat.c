#include "core/group/seat.h"

#include "core/address.h"
#include "core/group/words.h"

/* The device may still be blanking the pool. */
#define FIRST_PAUSE (2 * MILLISECOND)
#define LONGEST_PAUSE (100 * MILLISECOND)
#define LONGEST_WAIT (10 * SECOND)
enum { SEATS = 1 << SEAT_BITS };

/* The other ranks' first call waits for this one, and must not time out. */
struct seat_claim seat_claim_of(uint64_t now, uint64_t timeout) {
  return (struct seat_claim){SEAT_WANTED, .deadline = now + MIN(timeout / 2, LONGEST_WAIT)};
}

void seat_step(struct seat_claim *claim, struct node *node, struct actor *owner,
               const struct pool_place *place) {
  if (claim->stage != SEAT_WANTED)
    return;
  if (claim->number == SEATS || actor_due(owner, claim->deadline, node->now)) {
    node_log(node, ASK_LOG_WARN, "the group runs on its hosts: the device at %s %s",
             address_show(&place->device).text,
             claim->number == SEATS ? "has no seat left for this rank's port"
                                    : "does not answer this rank");
    claim->stage = SEAT_DENIED;
    actor_wake(owner);
  } else if (actor_due(owner, claim->asked_at + claim->pause, node->now)) {
    struct header header = {FRAME_SEAT, .generation = place->generation, .epoch = claim->number};
    words_address(&header, place, 0);
    node_frame(node, &header, &place->device, WORDS_FRAME_SIZE - HEADER_SIZE);
    frame_builder_flush(&node->builder);
    claim->asked_at = node->now;
    claim->pause = MIN(MAX(2 * claim->pause, FIRST_PAUSE), LONGEST_PAUSE);
    actor_wake_by(owner, node->now + claim->pause);
  }
}

void seat_on_answer(struct seat_claim *claim, const struct frame *answer) {
  if (claim->stage != SEAT_WANTED || answer->header.epoch != claim->number ||
      answer->body_size < WORD_SIZE)
    return;
  if (load_be32(answer->body))
    claim->stage = SEAT_TAKEN;
  else
    claim->number++;
  claim->pause = 0;
}
