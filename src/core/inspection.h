/* Asks a controller what it and its tenants are doing. */
#ifndef ASK_CORE_INSPECTION_H
#define ASK_CORE_INSPECTION_H

#include "core/dial.h"
#include "core/party.h"

struct inspection {
  struct party party;
  struct dial dial;
  struct session session;
  bool has_summary, is_whole;
  struct message_summary summary;
  struct message_tenant *tenants; /* Oldest first, once it is whole. */
  size_t count, capacity;
};

/* Calls on_change once it is whole or has failed, by when it has let go of the node. */
void inspection_start(struct inspection *self, struct node *node, const struct party_config *config,
                      const struct endpoint *controller);

static inline bool inspection_is_over(const struct inspection *self) {
  return self->is_whole || self->party.failure.status;
}

/* Only once it is over. */
void inspection_free(struct inspection *self);

#endif
