/* Shares a backend's cells and channels among receivers. A lease lasts as long as its session, so
 * the link's pings renew it, and silence or a closed connection ends it. */
#ifndef ASK_CORE_CONTROLLER_H
#define ASK_CORE_CONTROLLER_H

#include "core/node.h"

enum { DEFAULT_LEASE_CELLS = 65536 };

#define SHUTTING_DOWN "it is shutting down"

/* Indexes below a limit, handed out and taken back. */
struct index_pool {
  uint32_t limit, in_use, next;
  uint8_t *taken;
};

struct controller {
  struct actor actor;
  struct node *node;
  const ask_backend *backend;
  void *instance;
  ask_capabilities capabilities;
  const void *listener; /* Other nodes reach it only through this one. */
  uint32_t lease_cells; /* The most that one of their leases gets. */
  struct lease *leases; /* In the order of their cells. */
  struct index_pool lease_indexes, channel_indexes;
  uint32_t cells_leased;
  uint64_t leases_granted, leases_refused;
  uint64_t tenants;                     /* Leases and groups so far, which numbers them. */
  uint64_t tuples_sent, tuples_arrived; /* As all leases so far have reported. */
  bool retiring;
  uint64_t tickets, tickets_answered; /* Calls of lease() and grant() that gave ASK_OK. */
  char fault[NAME_SIZE];
  uint64_t faulty_since;
};

/* Until it is started, it has no cells. */
void controller_init(struct controller *controller, struct node *node, const ask_backend *backend);
/* The instance is open, and stays the caller's. Stop it even if this fails. */
int controller_start(struct controller *controller, void *instance, struct failure *failure);
void controller_stop(struct controller *controller);
void controller_end_leases(struct controller *controller, const char *reason);
void controller_on_lease(struct controller *controller, struct link *link,
                         const struct message *message);
/* Whether the link came in through its listener. If not, it refuses the message. */
bool controller_is_behind(const struct controller *controller, struct link *link,
                          const struct message *message);
/* For a rank that would begin a group. If it is retiring, it tells the rank to try again. */
bool controller_takes_groups(const struct controller *controller, struct link *link,
                             const struct message *message);

/* census.c */
struct message_summary controller_summary(const struct controller *controller);
void controller_on_inspect(struct controller *controller, struct link *link,
                           const struct message *message);

#endif
