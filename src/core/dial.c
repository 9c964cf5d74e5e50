#include "core/dial.h"

#include <stdio.h>

#define FIRST_PAUSE (1 * MILLISECOND)
enum { MOST_DOUBLINGS = 7 };

static ask_address next_address(const struct dial *dial) {
  const struct endpoint *endpoint = &dial->endpoint;
  return endpoint->count ? endpoint->addresses[dial->attempts % endpoint->count] : LOCAL_ADDRESS;
}

void dial_init(struct dial *dial, const struct endpoint *endpoint) {
  *dial = (struct dial){.endpoint = *endpoint, .problem = "no answer"};
}

bool dial_step(struct dial *dial, struct session *session, struct actor *actor, struct node *node,
               uint64_t timeout, struct message *opening) {
  if (session->link || !actor_due(actor, dial->retry_at, node->now))
    return true;
  ask_address address = next_address(dial);
  dial->attempts++;
  endpoint_describe(dial->where, sizeof dial->where, &dial->endpoint, &address);
  /* An address that swallows connections must leave time for the others. */
  session->timeout = timeout / MAX(dial->endpoint.count, 1);
  if (!session_dial(session, node, &address))
    return false;
  session_send(session, opening);
  return true;
}

static bool is_final(const struct message_end *end) {
  return end->status == ASK_ERROR_REFUSED || end->status == ASK_ERROR_MEMORY;
}

int dial_status(const struct message_end *end, int otherwise) {
  return is_final(end) ? end->status : otherwise;
}

bool dial_retries(struct dial *dial, const struct message_end *end, uint64_t now) {
  snprintf(dial->problem, sizeof dial->problem, "%s", end->text);
  dial->retry_at = now + (FIRST_PAUSE << MIN(dial->attempts, MOST_DOUBLINGS));
  return end->lost ? !is_final(end) : end->try_again;
}
