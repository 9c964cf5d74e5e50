/* Makes this process the device's only controller, and keeps it so: it has the device described,
 * claims the owner's token, and replaces that token as a heartbeat. */
#ifndef ASK_P4_OWNERSHIP_H
#define ASK_P4_OWNERSHIP_H

#include "backends/p4/description.h"
#include "backends/p4/line.h"

enum ownership_stage { OWNERSHIP_DESCRIBING, OWNERSHIP_CLAIMING, OWNERSHIP_HELD, OWNERSHIP_GIVEN };

struct ownership {
  struct line *line;
  const struct p4_target *target;
  enum ownership_stage stage;
  uint32_t pipes;
  bool serves_groups;
  uint64_t token, token_since; /* The owner's, as last seen. */
  uint64_t losses;
  bool is_leaving;         /* The next heartbeat gives the device back. */
  struct failure obstacle; /* Why it cannot have the device. */
  struct request request;
  uint64_t next_at;
};

/* Returns when to call it again. */
uint64_t ownership_step(struct ownership *self);
/* A token was not what this controller had made it. It starts again from the description. */
void ownership_lose(struct ownership *self, uint64_t found);
/* Whether the last heartbeat is so recent that no rival can have taken over. */
bool ownership_is_certain(const struct ownership *self);

#endif
