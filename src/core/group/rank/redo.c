#include "core/group/rank/redo.h"

#include "core/group/rank/calls/wide.h"

struct redo {
  bool is_ordered, is_finished, is_cleared;
  uint64_t asked,
      vouched; /* The coordinator that it has told of doubts, and of their end, plus 1. */
  struct doubted_range ordered;
  struct call wide; /* In line from the order on, and without chunks until the call is whole. */
};

static bool is_to_root(const struct call *call) {
  return call->post.signature.collective == ASK_REDUCE_TO_ROOT;
}

static bool has_result(const struct call *call) {
  return !is_to_root(call) || call->setting.rank == call->post.signature.root;
}

/* A float that is not finite is no fault of the switch's. */
static bool stays_in_switch(const struct call *call) {
  return call->pass.watches_floats && call_is_in_switch(call);
}

static struct redo *redo_of(struct redoing *self, struct call *call) {
  if (!call->redo && !(call->redo = calloc(1, sizeof *call->redo)))
    fail_no_memory(self->failure);
  return call->redo;
}

static void fail_for_difference(struct redoing *self) {
  MARK("rank: results differ");
  fail(self->failure, ASK_ERROR_CORRUPT,
       "the ranks' copies of a result differ, and one fails its check: the switch at %s, or "
       "another of the group's, is faulty",
       self->routing->switch_name);
}

void redo_on_order(struct redoing *self, struct call *call, const struct message_redo *order,
                   struct line *line) {
  if (!call) {
    fail_for_difference(self);
    return;
  }
  struct redo *redo = redo_of(self, call);
  if (!redo)
    return;
  if (!order->range.end) {
    redo->is_cleared = true;
    self->distrusts_switch |= order->blames_switch;
  } else if (redo->is_ordered || !call_may_be_redone(call) ||
             order->range.end > call->post.signature.count) {
    fail(self->failure, ASK_ERROR_CORRUPT, "a call was ordered again that cannot be");
  } else {
    redo->is_ordered = true;
    redo->ordered = order->range;
    line_append(line, &redo->wide);
  }
}

static void tell_once(struct redoing *self, const struct call *call, struct doubted_range range,
                      uint64_t *told) {
  if (!self->may_ask || *told == self->coordinator + 1)
    return;
  *told = self->coordinator + 1;
  session_send(self->session, &(struct message){.type = MESSAGE_REDO,
                                                .redo = {call->setting.sequence, call->setting.seed,
                                                         range, self->distrusts_switch}});
}

/* A rank that took a result may have overwritten its input, so all must have the same doubts. */
static void begin(struct redoing *self, struct call *call) {
  struct redo *redo = call->redo;
  struct call_setting setting = call->setting;
  if (has_result(call) && memcmp(&redo->ordered, &call->doubts.range, sizeof redo->ordered) != 0) {
    fail_for_difference(self);
    return;
  }
  if (!wide_call_init(&redo->wide, call, redo->ordered)) {
    fail_no_memory(self->failure);
    return;
  }
  if (!stays_in_switch(call))
    routing_place(self->routing, &setting, &redo->wide.post.signature, false, self->failure);
  call_begin(&redo->wide, setting, self->failure);
  actor_wake(self->owner);
}

static void finish(struct redoing *self, struct call *call) {
  call->redo->is_finished = true;
  if (wide_call_finish(&call->redo->wide, call, self->failure) || !call_is_in_switch(call))
    return;
  MARK("rank: the hosts mend a switch's result");
  if (!self->distrusts_switch)
    node_log(self->node, ASK_LOG_WARN,
             "the switch at %s%s computed a wrong result: the hosts have redone it, and run the "
             "group's further calls",
             call->setting.switch_name,
             call->setting.has_leaves ? ", or another of the group's," : "");
  self->distrusts_switch = true;
}

static bool is_needless(const struct call *call) {
  return !call->redo && !call->doubts.range.end && !(is_to_root(call) && call_may_be_redone(call));
}

bool redo_settle(struct redoing *self, struct call *call) {
  if (is_needless(call))
    return true;
  struct redo *redo = self->failure->status ? NULL : redo_of(self, call);
  if (!redo)
    return false;
  bool has_doubts = has_result(call) && call->doubts.range.end;
  if (has_doubts && !redo->is_ordered)
    tell_once(self, call, call->doubts.range, &redo->asked);
  if (redo->is_ordered && !redo->wide.is_begun)
    begin(self, call);
  if (self->failure->status || ((has_doubts || redo->is_ordered) && !redo->wide.is_whole))
    return false;
  if (has_doubts && !redo->is_finished)
    finish(self, call);
  if (is_to_root(call) && has_result(call) && !redo->is_cleared && !self->failure->status)
    tell_once(self, call, (struct doubted_range){0}, &redo->vouched);
  return !self->failure->status && (!is_to_root(call) || redo->is_cleared);
}

bool redo_has_left_switch(const struct call *call) {
  return call->redo && call->redo->is_ordered && !stays_in_switch(call);
}

void redo_free(struct call *call) {
  if (!call->redo)
    return;
  free(call->redo->wide.out);
  call_free(&call->redo->wide);
  free(call->redo);
  call->redo = NULL;
}
