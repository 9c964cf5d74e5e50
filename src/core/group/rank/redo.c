#include "core/group/rank/redo.h"

#include "core/group/rank/wide.h"

struct redo {
  bool has_asked, is_ordered, is_cleared;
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
  return call->pass.watches_floats && !call->setting.on_hosts;
}

static struct redo *redo_of(struct redoing *self, struct call *call) {
  if (!call->redo && !(call->redo = calloc(1, sizeof *call->redo)))
    fail_no_memory(self->failure);
  return call->redo;
}

static void fail_for_difference(struct redoing *self, const char *switch_name) {
  MARK("rank: results differ");
  fail(self->failure, ASK_ERROR_CORRUPT,
       "the ranks' copies of a result differ, and one fails its check: the switch at %s, or "
       "another of the group's, is faulty",
       switch_name);
}

void redo_on_order(struct redoing *self, struct call *call, const struct message_redo *order,
                   const char *switch_name) {
  if (!call) {
    fail_for_difference(self, switch_name);
    return;
  }
  struct redo *redo = redo_of(self, call);
  if (!redo)
    return;
  if (!order->range.end) {
    redo->is_cleared = true;
  } else if (redo->is_ordered || !call_may_be_redone(call) ||
             order->range.end > call->post.signature.count) {
    fail(self->failure, ASK_ERROR_CORRUPT, "a call was ordered again that cannot be");
  } else {
    redo->is_ordered = true;
    redo->ordered = order->range;
    line_append(stays_in_switch(call) ? self->to_switch : &self->hosts->line, &redo->wide);
  }
}

static void send_range(struct redoing *self, const struct call *call, struct doubted_range range) {
  session_send(self->session,
               &(struct message){.type = MESSAGE_REDO,
                                 .redo = {call->setting.sequence, range, is_to_root(call)}});
}

/* A rank that took a result may have overwritten its input, so all must have the same doubts. */
static void begin(struct redoing *self, struct call *call) {
  struct redo *redo = call->redo;
  struct call_setting setting = call->setting;
  if (!stays_in_switch(call))
    self->moved_to_hosts += !setting.on_hosts || call->pass.is_skipped;
  if (has_result(call) && memcmp(&redo->ordered, &call->doubts.range, sizeof redo->ordered) != 0)
    fail_for_difference(self, setting.switch_name);
  else if (!wide_call_init(&redo->wide, call, redo->ordered))
    fail_no_memory(self->failure);
  else
    call_begin(&redo->wide,
               stays_in_switch(call)
                   ? setting
                   : butterfly_setting(self->hosts, setting, &redo->wide.post.signature),
               self->failure);
}

static void finish(struct redoing *self, struct call *call) {
  if (wide_call_finish(&call->redo->wide, call, self->failure) || call->setting.on_hosts)
    return;
  MARK("rank: the hosts mend a switch's result");
  if (!self->distrusts_switch)
    node_log(self->hosts->peers.node, ASK_LOG_WARN,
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
  if (has_doubts && !redo->has_asked)
    send_range(self, call, call->doubts.range);
  redo->has_asked = true;
  if (redo->is_ordered && !redo->wide.is_begun)
    begin(self, call);
  if (self->failure->status || ((has_doubts || redo->is_ordered) && !redo->wide.is_whole))
    return false;
  if (!has_result(call))
    return redo->is_cleared;
  if (has_doubts)
    finish(self, call);
  if (is_to_root(call) && !self->failure->status)
    send_range(self, call, (struct doubted_range){0});
  return !self->failure->status;
}

void redo_free(struct call *call) {
  if (!call->redo)
    return;
  free(call->redo->wide.out);
  call_free(&call->redo->wide);
  free(call->redo);
  call->redo = NULL;
}
