#include "core/group/rank/dispatch.h"

#include "core/wire/key.h"

/* A disagreement goes unnamed for this long. A large group's coordinator has more to read. */
#define PAUSE_BETWEEN_REPORTS (20 * MILLISECOND)
#define PAUSE_FOR_EACH_RANK (MILLISECOND / 4)

static const struct routing *routing_of(const struct dispatch *self) {
  return self->carriers->routing;
}

static struct line *line_of(const struct dispatch *self, enum lane_kind lane) {
  return &self->carriers->lanes[lane].line;
}

static bool is_untagged(const struct call *call) {
  return !call->post.signature.tag[0];
}

static bool is_halted(const struct dispatch *self) {
  return self->is_adrift || (self->redoing.distrusts_switch && !self->has_moved);
}

void dispatch_add(struct dispatch *self, struct call *call) {
  const char *tag = call->post.signature.tag;
  call->post.name = is_untagged(call)
                        ? ++self->untagged
                        : key_fingerprint((const uint8_t *)tag, strlen(tag)) | UINT64_C(1) << 63;
  self->started++;
  self->has_news = true;
  DL_APPEND(self->calls, call);
  CALLS_APPEND(self->fresh, call);
}

static void line_up(struct dispatch *self, struct call *call, struct call_setting setting,
                    bool may_use_switch) {
  const struct signature *signature = &call->post.signature;
  struct line *line = line_of(self, setting.lane);
  routing_place(routing_of(self), &setting, signature, may_use_switch, self->failure);
  if (self->failure->status)
    return;
  call_begin(call, setting, self->failure);
  line_append(line, call);
  if (call->pass.is_skipped)
    redo_on_order(&self->redoing, call, &(struct message_redo){.range = call->doubts.range}, line);
}

/* A call and its survey take their places at once, so the line has the same order on all ranks. */
static void begin(struct dispatch *self, struct call *call, struct call_setting setting,
                  bool may_use_switch) {
  setting.seed =
      signature_hash(&call->post.signature, routing_of(self)->formed.token + setting.sequence);
  struct call *survey = call_make_survey(call, routing_of(self)->ranks, self->failure);
  if (survey)
    line_up(self, survey, setting, may_use_switch);
  line_up(self, call, setting, may_use_switch);
}

static void post(struct dispatch *self, const struct call *call) {
  session_send(self->session, &(struct message){.type = MESSAGE_POST, .post = call->post});
}

void dispatch_begin_calls(struct dispatch *self) {
  for (struct call *call = self->fresh, *following; call && self->fresh; call = following) {
    following = call->in_line;
    if (!routing_of(self)->formed.compares_shapes)
      call->post.signature.shape[0] = '\0';
    enum lane_kind lane = routing_lane(routing_of(self), &call->post.signature);
    if (lane == LANE_IN_ORDER ? is_halted(self) : self->is_adrift)
      continue;
    CALLS_DELETE(self->fresh, call);
    if (lane == LANE_AGREED) {
      CALLS_APPEND(self->posted, call);
      post(self, call);
      continue;
    }
    uint64_t number = call->post.name;
    self->last_in_switch = self->has_moved ? self->last_in_switch : number;
    begin(self, call, (struct call_setting){.lane = lane, .sequence = LANES * number + lane},
          number <= self->last_in_switch);
  }
}

static void count_call(struct dispatch *self, const struct call *call) {
  self->completed++;
  if (!call->post.signature.count || (!call->pass.chunks && !call->pass.is_skipped))
    return;
  bool has_used_switch = call_is_in_switch(call) && !self->redoing.coordinator;
  self->has_used_switch |= has_used_switch;
  self->on_hosts += !has_used_switch || redo_has_left_switch(call);
}

bool dispatch_hand_back(struct dispatch *self) {
  uint64_t before = self->completed;
  self->redoing.may_ask = !self->is_adrift;
  for (enum lane_kind lane = 0; lane < LANES; lane++) {
    struct line *line = line_of(self, lane);
    for (struct call *call = line->whole, *following; call && line->whole && self->calls;
         call = following) {
      following = call->in_line;
      if (!redo_settle(&self->redoing, call))
        continue;
      count_call(self, call);
      redo_free(call);
      CALLS_DELETE(line->whole, call);
      DL_DELETE(self->calls, call);
      call->is_handed_back = true;
    }
  }
  self->has_news |= self->completed != before;
  return self->completed != before;
}

static void report(struct dispatch *self) {
  struct message message = {.type = MESSAGE_STANDING,
                            .standing = {self->completed, self->orders.last, self->untagged,
                                         .is_leaving = self->is_leaving,
                                         .is_halted = is_halted(self),
                                         .last_in_switch = self->last_in_switch}};
  struct message_standing *standing = &message.standing;
  for (const struct call *call = self->calls; call; call = call->next) {
    standing->has_ordered_calls |= call->is_begun && call->setting.lane == LANE_AGREED;
    if (!standing->awaited && is_untagged(call)) {
      standing->awaited = call->post.name;
      standing->signature = call->post.signature;
    }
  }
  for (enum lane_kind lane = 0; lane < LANES; lane++)
    standing->oldest_chunks[lane] = carriers_oldest_chunk(self->carriers, lane);
  session_send(self->session, &message);
  self->has_news = false;
  self->was_halted = standing->is_halted;
  self->report_at = NEVER;
}

void dispatch_report(struct dispatch *self) {
  uint64_t now = self->node->now;
  if (self->has_news)
    self->report_at = MIN(self->report_at, now + PAUSE_BETWEEN_REPORTS +
                                               PAUSE_FOR_EACH_RANK * routing_of(self)->ranks);
  if (!self->is_adrift &&
      (is_halted(self) > self->was_halted || actor_due(self->owner, self->report_at, now)))
    report(self);
}

static void on_go(struct dispatch *self, const struct message_order *order) {
  struct call *call;
  DL_SEARCH_SCALAR2(self->posted, call, post.name, order->go.name, in_line);
  if (!call)
    return;
  CALLS_DELETE(self->posted, call);
  begin(self, call,
        (struct call_setting){.lane = LANE_AGREED,
                              .sequence = LANES * order->number + LANE_AGREED,
                              .all_pairs = order->go.all_pairs},
        !self->has_moved && !order->go.gives_zero);
}

/* Calls that disagree fail their checks too. The coordinator is about to say how they differ. */
static void on_redo(struct dispatch *self, const struct message_redo *order) {
  struct call *call;
  bool is_in_order = order->sequence % LANES == LANE_IN_ORDER;
  if (is_in_order)
    DL_SEARCH_SCALAR(self->calls, call, post.name, order->sequence / LANES);
  else
    DL_SEARCH_SCALAR(self->calls, call, setting.sequence, order->sequence);
  bool is_unmade = is_in_order && order->sequence / LANES > self->untagged;
  if (call ? call->setting.seed == order->seed : !is_unmade)
    redo_on_order(&self->redoing, call, order, line_of(self, LANE_AGREED));
}

static void stand_in(struct dispatch *self, const uint64_t first_chunks[LANES]) {
  for (const struct call *call = self->calls; call; call = call->next)
    if (!routing_ranks_can(routing_of(self), &call->post.signature))
      fail(self->failure, ASK_ERROR_SWITCH, "not every rank has loaded the kernel \"%s\"",
           call->post.signature.kernel);
  if (!carriers_stand_in(self->carriers, first_chunks))
    fail(self->failure, ASK_ERROR_SWITCH,
         "some ranks have had a result that only the tree would give the others too");
  if (self->failure->status)
    return;
  self->is_adrift = false;
  self->redoing.coordinator++;
  for (const struct call *call = self->posted; call; call = call->in_line)
    post(self, call);
}

void dispatch_on_order(struct dispatch *self, const struct message_order *order) {
  if (self->failure->status || order->number != self->orders.last + 1)
    return;
  self->has_news = true;
  if (!order_log_add(&self->orders, order)) {
    fail_no_memory(self->failure);
  } else if (order->kind == ORDER_GO) {
    on_go(self, order);
  } else if (order->kind == ORDER_REDO) {
    on_redo(self, &order->redo);
  } else {
    self->last_in_switch = order->move.last_in_switch;
    self->has_moved = true;
    if (order->move.has_lost_switch && self->is_adrift)
      stand_in(self, order->move.first_chunks);
  }
}

void dispatch_recall(struct dispatch *self) {
  for (const struct logged_order *each = self->orders.orders; each; each = each->next)
    session_send(self->session, &(struct message){.type = MESSAGE_ORDER, .order = each->order});
  report(self);
}

void dispatch_leave(struct dispatch *self) {
  self->is_leaving = true;
  self->report_at = 0;
}

void dispatch_stop(struct dispatch *self) {
  for (struct call *call = self->calls; call; call = call->next)
    redo_free(call);
  self->calls = NULL;
  order_log_free(&self->orders);
}
