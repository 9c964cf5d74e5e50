/* Asks a controller what it and its tenants are doing. */
#ifndef ASK_SWITCH_INSPECTION_H
#define ASK_SWITCH_INSPECTION_H

#include "core/net/dial.h"

struct inspection_config {
  struct endpoint controller;
  uint64_t timeout;
  void (*on_over)(void *user); /* By when the inspection has let go of the node. */
  void *user;
};

struct inspection {
  struct actor actor;
  struct node *node;
  struct inspection_config config;
  uint64_t opened_at;
  struct failure failure;
  struct dial dial;
  struct session session;
  bool has_summary, is_whole;
  struct message_summary summary;
  struct message_tenant *tenants; /* Oldest first, once it is whole. */
  size_t count, capacity;
};

void inspection_start(struct inspection *self, struct node *node,
                      const struct inspection_config *config);

static inline bool inspection_is_over(const struct inspection *self) {
  return self->is_whole || self->failure.status;
}

/* Only once it is over. */
void inspection_free(struct inspection *self);

#endif
