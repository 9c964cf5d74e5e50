/* A controller's leases and their channels, from the request to the end. A lease lasts as long as
 * its session, so the link's pings renew it, and silence or a closed connection ends it. */
#ifndef ASK_SWITCH_LEASES_H
#define ASK_SWITCH_LEASES_H

#include "core/net/link.h"
#include "core/switch/allocator.h"
#include "core/switch/shards.h"

struct lease_counters {
  uint64_t granted, refused;
  uint64_t tuples_sent, tuples_arrived; /* As all leases so far have reported. */
  uint64_t failed[ASK_STATUS_SLOTS];
};

struct leases {
  struct node *node;
  struct actor *owner; /* Woken to call leases_send_answers(). */
  const ask_backend *backend;
  void *instance;

  bool on_path;
  uint64_t token_marks;
  uint64_t hub_id;       /* Of the switch's mergers, or 0. */
  struct shards *shards; /* Or NULL. */
  struct allocator allocator;
  struct lease *all;
  uint64_t tickets, tickets_answered; /* Calls of lease() and grant() that gave ASK_OK. */
  struct lease_counters counters;
};

/* Needs the fields above the blank line. Fails only without memory; stop it either way. */
bool leases_start(struct leases *self, const ask_capabilities *offer, uint64_t token_marks);
/* Once all have ended. */
void leases_stop(struct leases *self);
void leases_reset_counters(struct leases *self);
/* While there are none. NULL leaves all channels to the node. */
void leases_use_shards(struct leases *self, struct shards *shards);

/* Answers the request, now or later. Returns why it cannot, or NULL. */
const char *leases_grant(struct leases *self, struct link *link, const struct message *request,
                         uint64_t id);
void leases_refuse(struct leases *self, struct link *link, const struct message *request,
                   const char *reason, bool is_down);
/* Tells the receivers of the leases and channels that have taken effect. */
void leases_send_answers(struct leases *self);

void leases_end(struct leases *self, const char *reason);
/* Ends each lease once a fault has lasted for half of its timeout. */
void leases_end_after_fault(struct leases *self, const char *fault, uint64_t since);
/* Sends a MESSAGE_TENANT for each. */
void leases_describe(const struct leases *self, struct session *session);

#endif
