#include "core/group/rank/paths/replica.h"

#include "core/base/address.h"
#include "core/wire/messages/words.h"

/* The device may still be blanking the pool. */
#define FIRST_PAUSE (2 * MILLISECOND)
#define LONGEST_PAUSE (100 * MILLISECOND)
#define LONGEST_WAIT (10 * SECOND)
enum { REPLICAS = 1 << REPLICA_BITS };

/* The other ranks' first call waits for this one, and must not time out. */
struct replica_claim replica_claim_of(uint64_t now, uint64_t timeout) {
  return (struct replica_claim){true, .deadline = now + MIN(timeout / 2, LONGEST_WAIT)};
}

bool replica_step(struct replica_claim *claim, struct node *node, struct actor *owner,
                  const struct pool_place *place, struct failure *loss) {
  if (!claim->is_wanted)
    return true;
  if (claim->number == REPLICAS || actor_due(owner, claim->deadline, node->now)) {
    fail(loss, ASK_ERROR_SWITCH, "the device at %s %s", address_show(&place->device).text,
         claim->number == REPLICAS ? "has no replica left for this rank's port"
                                   : "does not answer this rank");
  } else if (actor_due(owner, claim->asked_at + claim->pause, node->now)) {
    struct header header = {FRAME_REPLICA, .generation = place->generation, .epoch = claim->number};
    words_address(&header, place, 0);
    node_frame(node, &header, &place->device, WORDS_FRAME_SIZE - HEADER_SIZE);
    frame_builder_flush(&node->builder);
    claim->asked_at = node->now;
    claim->pause = MIN(MAX(2 * claim->pause, FIRST_PAUSE), LONGEST_PAUSE);
    actor_wake_by(owner, node->now + claim->pause);
  }
  return false;
}

void replica_on_answer(struct replica_claim *claim, const struct frame *answer) {
  if (!claim->is_wanted || answer->header.epoch != claim->number || answer->body_size < WORD_SIZE)
    return;
  if (load_be32(answer->body))
    claim->is_wanted = false;
  else
    claim->number++;
  claim->pause = 0;
}
