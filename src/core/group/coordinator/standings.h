/* Untagged calls begin without the coordinator, and one that the ranks disagree on never ends. So
 * the ranks tell it now and then what they wait for, and it finds out why. */
#ifndef ASK_GROUP_COORDINATOR_STANDINGS_H
#define ASK_GROUP_COORDINATOR_STANDINGS_H

#include "core/group/coordinator/agreement.h"

struct standings {
  struct roster *roster;
  uint64_t lacking; /* The call whose absence is timed. */
  struct absence absence;
};

/* These two may fail the group. */
void standings_take(struct standings *self, uint32_t rank, const struct message_standing *standing);
void standings_check_timeout(struct standings *self);
/* Whether some rank wants to leave, and holds no result that others have yet to get. */
bool standings_let_leave(const struct standings *self, uint32_t *leaver);

#endif
