/* A controller's record of a lease, and the rules by which leases share a switch. */
#ifndef ASK_CORE_LEASE_H
#define ASK_CORE_LEASE_H

#include "core/controller.h"

/* A `ticket` counts the controller's calls of lease() and grant(), up to the one that the answer
 * waits for. It is 0 once the answer has gone. */
struct channel {
  struct sink token;
  uint32_t index, rank;
  uint64_t ticket;
  struct channel *next;
};

struct lease {
  struct controller *controller;
  struct session session;
  struct sink token;
  ask_lease terms;
  uint64_t ticket;
  struct channel *channels;
  uint32_t channel_count;
  char task[NAME_SIZE];
  uint64_t id, reported_at;
  struct message_report report;
  struct lease *prev, *next;
};

/* Sets the region of the terms. Returns why there is none, or NULL. */
const char *lease_find_region(struct lease *lease, const struct link *link, uint32_t wanted);
bool lease_may_have_channel(const struct lease *lease);
/* What tells a lease's session from the others of its link. */
void lease_on_message(struct session *session, const struct message *message);

#endif
