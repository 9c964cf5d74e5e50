/* Opens a session to a peer that may not be there yet, trying each of its addresses in turn. Its
 * name may not resolve yet either, or may move, so it is looked up again and again meanwhile. */
#ifndef ASK_NET_DIAL_H
#define ASK_NET_DIAL_H

#include "core/net/link.h"

struct dial {
  struct endpoint endpoint;
  size_t attempts, lookups;
  uint64_t retry_at, look_up_at;
  char where[ENDPOINT_NAME_SIZE + 80]; /* Of the latest attempt. */
  char problem[FAILURE_MESSAGE_SIZE];  /* With the latest that failed. */
  bool was_answered;
};

void dial_init(struct dial *dial, const struct endpoint *endpoint);
/* Sends `opening` on a new session, if it is closed and a try is due. Fails only without memory.
 * A name that has never resolved ends the session at each failed lookup, as a refused port does. */
bool dial_step(struct dial *dial, struct session *session, struct actor *actor, struct node *node,
               uint64_t timeout, struct message *opening);
/* Takes the end of a session that had no answer yet. Returns whether to try again. */
bool dial_retries(struct dial *dial, const struct message_end *end, uint64_t now);

uint64_t pause_after_lookups(size_t lookups);

/* A refusal or a lack of memory stands as it is; any other end is blamed on `otherwise`. */
int dial_status(const struct message_end *end, int otherwise);

#endif
