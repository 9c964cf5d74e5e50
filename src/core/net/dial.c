#include "core/net/dial.h"

#include <stdio.h>

#define FIRST_PAUSE (1 * MILLISECOND)
#define FIRST_LOOKUP_PAUSE (32 * MILLISECOND)
enum { MOST_DOUBLINGS = 7, MOST_LOOKUP_DOUBLINGS = 5 };

static ask_address next_address(const struct dial *dial) {
  const struct endpoint *endpoint = &dial->endpoint;
  return endpoint->count ? endpoint->addresses[dial->attempts % endpoint->count] : LOCAL_ADDRESS;
}

void dial_init(struct dial *dial, const struct endpoint *endpoint) {
  *dial = (struct dial){.endpoint = *endpoint, .problem = "no answer"};
  snprintf(dial->where, sizeof dial->where, "%s", endpoint->name);
}

uint64_t pause_after_lookups(size_t lookups) {
  return FIRST_LOOKUP_PAUSE << MIN(lookups, MOST_LOOKUP_DOUBLINGS);
}

static void look_up(struct dial *dial, struct session *session, struct actor *actor,
                    struct node *node) {
  bool was_unresolved = endpoint_is_unresolved(&dial->endpoint);
  struct failure why = {0};
  int status = node->host->resolve(node->user, &dial->endpoint, &why);
  if (status != ASK_AGAIN) {
    dial->look_up_at = node->now + pause_after_lookups(++dial->lookups);
    actor_wake_by(actor, dial->look_up_at);
  }
  if (!was_unresolved)
    return;
  /* Owners time out only after an attempt, and this counts as one until there is an address. */
  dial->attempts = status != ASK_OK;
  if (status == ASK_OK) {
    snprintf(dial->problem, sizeof dial->problem, "no answer");
  } else if (status != ASK_AGAIN) {
    struct message end = {.type = MESSAGE_END, .end = {.status = status, .lost = true}};
    memcpy(end.end.text, why.message, sizeof end.end.text);
    session->on_message(session, &end);
  } else if (!dial->lookups) {
    snprintf(dial->problem, sizeof dial->problem, "cannot resolve %s: no answer",
             dial->endpoint.name);
  }
}

bool dial_step(struct dial *dial, struct session *session, struct actor *actor, struct node *node,
               uint64_t timeout, struct message *opening) {
  if (dial->endpoint.has_host_name && actor_due(actor, dial->look_up_at, node->now))
    look_up(dial, session, actor, node);
  if (session->link || endpoint_is_unresolved(&dial->endpoint) ||
      !actor_due(actor, dial->retry_at, node->now))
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
  /* One attempt may just have met the peer as it closed an idle connection. */
  if (!end->lost || !dial->was_answered || is_final(end))
    snprintf(dial->problem, sizeof dial->problem, "%s", end->text);
  dial->was_answered = !end->lost;
  dial->retry_at = now + (FIRST_PAUSE << MIN(dial->attempts, MOST_DOUBLINGS));
  return end->lost ? !is_final(end) : end->try_again;
}
