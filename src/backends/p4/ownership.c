#include "backends/p4/ownership.h"

#define HEARTBEAT_INTERVAL (200 * MILLISECOND)
#define WATCH_INTERVAL (50 * MILLISECOND)
#define CERTAIN_FOR SECOND
#define ABANDONED_AFTER (1500 * MILLISECOND)

static void name_rival(struct ownership *self) {
  fail(&self->obstacle, ASK_ERROR_REFUSED, "another controller has the device at %s",
       self->line->name);
}

void ownership_lose(struct ownership *self, uint64_t found) {
  request_cancel(self->line, &self->request);
  self->stage = OWNERSHIP_DESCRIBING;
  self->token = self->next_at = 0;
  self->losses++;
  if (found)
    name_rival(self);
}

static void on_description(struct request *request, const struct management *answer) {
  struct ownership *self = request->user;
  struct failure mismatch = {0};
  uint32_t pipes = description_check(answer, self->target, self->line->name, &mismatch);
  if (self->pipes && pipes != self->pipes)
    fail(&mismatch, ASK_ERROR_BACKEND,
         "the device at %s had %u pipes, and now has %u: restart its controller", self->line->name,
         self->pipes, pipes);
  if (self->pipes && description_is_of_groups(answer) != self->serves_groups)
    fail(&mismatch, ASK_ERROR_BACKEND,
         "the device at %s now runs the other program: restart its controller", self->line->name);
  if (mismatch.status) {
    self->obstacle = mismatch;
    self->next_at = self->line->now + HEARTBEAT_INTERVAL;
    return;
  }
  if (self->obstacle.status != ASK_ERROR_REFUSED)
    self->obstacle = mismatch;
  self->pipes = pipes;
  self->serves_groups = description_is_of_groups(answer);
  self->stage = OWNERSHIP_CLAIMING;
}

static void on_other_owner(struct ownership *self, uint64_t found) {
  if (found != self->token) {
    if (found && self->token)
      name_rival(self);
    self->token = found;
    self->token_since = self->line->now;
  }
  self->next_at = self->line->now + (found ? WATCH_INTERVAL : 0);
}

static void on_exchange(struct request *request, const struct management *answer) {
  struct ownership *self = request->user;
  uint64_t wanted = exchange_wanted(answer);
  if (exchange_succeeded(answer) && wanted != self->token) {
    self->stage = wanted ? OWNERSHIP_HELD : OWNERSHIP_GIVEN;
    self->obstacle = (struct failure){0};
    self->token = wanted;
    self->token_since = request->first_sent_at;
    self->next_at = self->token_since + HEARTBEAT_INTERVAL;
  } else if (self->stage == OWNERSHIP_HELD) {
    ownership_lose(self, exchange_found(answer));
  } else {
    on_other_owner(self, exchange_found(answer));
  }
}

/* To exchange a token for itself is to read it. */
static uint64_t next_token(const struct ownership *self) {
  if (self->is_leaving)
    return 0;
  bool is_anothers = self->stage == OWNERSHIP_CLAIMING && self->token &&
                     self->line->now - self->token_since < ABANDONED_AFTER;
  return is_anothers ? self->token : random_token(0);
}

uint64_t ownership_step(struct ownership *self) {
  if (!request_is_idle(&self->request) || (self->is_leaving && self->stage != OWNERSHIP_HELD))
    return NEVER;
  if (self->line->now < self->next_at && !self->is_leaving)
    return self->next_at;
  if (self->stage == OWNERSHIP_DESCRIBING)
    request_start(self->line, &self->request, management_frame(FRAME_DESCRIBE, 0, 0, 0),
                  on_description, self);
  else
    request_start(
        self->line, &self->request,
        exchange_frame(FRAME_EXCHANGE_LEASE, 0, OWNER_INDEX, self->token, next_token(self)),
        on_exchange, self);
  return NEVER;
}

bool ownership_is_certain(const struct ownership *self) {
  return self->stage == OWNERSHIP_HELD && self->line->now - self->token_since < CERTAIN_FOR;
}
