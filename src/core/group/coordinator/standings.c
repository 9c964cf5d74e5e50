#include "core/group/coordinator/standings.h"

#include <ask/allreduce.h>

static struct ranks_call awaited_by(const struct roster *roster, const struct rank_session *rank) {
  return (struct ranks_call){(uint32_t)(rank - roster->ranks), &rank->standing.signature};
}

void standings_take(struct standings *self, uint32_t rank,
                    const struct message_standing *standing) {
  struct roster *roster = self->roster;
  struct rank_session *own = &roster->ranks[rank];
  own->standing = *standing;
  own->hash_of_awaited = signature_hash(&standing->signature, 0);
  EACH_RANK (each, roster) {
    if (standing->awaited && each->standing.awaited == standing->awaited &&
        each->hash_of_awaited != own->hash_of_awaited &&
        check_agreement(awaited_by(roster, MIN(each, own)), awaited_by(roster, MAX(each, own)),
                        roster->failure))
      return;
  }
}

void standings_check_timeout(struct standings *self) {
  const struct roster *roster = self->roster;
  const struct rank_session *waiter = NULL;
  uint64_t lacking = NEVER;
  EACH_RANK (each, roster)
    lacking = MIN(lacking, each->standing.made + 1);
  bool is_absent[ASK_MAX_RANKS];
  EACH_RANK (each, roster) {
    is_absent[each - roster->ranks] = each->standing.made < lacking;
    waiter = !waiter && each->standing.awaited == lacking ? each : waiter;
  }
  if (!waiter)
    return;
  if (self->lacking != lacking)
    self->absence = (struct absence){.since = roster->controller->node->now};
  self->lacking = lacking;
  check_absence(&self->absence, roster, is_absent, awaited_by(roster, waiter));
}

bool standings_let_leave(const struct standings *self, uint32_t *leaver) {
  uint64_t completed_by_all = NEVER;
  EACH_RANK (each, self->roster)
    completed_by_all = MIN(completed_by_all, each->standing.completed);
  EACH_RANK (each, self->roster) {
    *leaver = (uint32_t)(each - self->roster->ranks);
    if (each->standing.is_leaving && each->standing.completed == completed_by_all)
      return true;
  }
  return false;
}
