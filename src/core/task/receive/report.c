/* What a receiver tells its switch of the task's progress. */
#include "core/task/receive/receiver.h"

void member_on_progress(struct member *member, const struct message_progress *progress) {
  struct progress_tally *tally = &member->receiver->tally;
  tally->tuples_sent += progress->tuples_acknowledged - member->progress.tuples_acknowledged;
  tally->resends += progress->resends - member->progress.resends;
  /* Counted only now, so that both sides of the share kept are equally old. */
  tally->tuples_forwarded += member->forwarded_since_progress;
  member->forwarded_since_progress = 0;
  member->progress = *progress;
  member->progress_at = member->receiver->party.node->now;
}

void member_on_last_progress(struct member *member, const struct message_finish *finish) {
  member->receiver->tally.last_tuples += finish->tuples_sent - member->progress.tuples_acknowledged;
  member_on_progress(member, &(struct message_progress){finish->tuples_sent, 0, finish->resends});
}

static void add_rates(struct message_report *report, const struct receiver *receiver) {
  for (uint32_t rank = 0; rank < receiver->senders; rank++) {
    const struct member *member = receiver->ranks[rank].member;
    if (!member || member->stage == MEMBER_FINISHED)
      continue;
    uint64_t rate =
        rate_unless_stale(member->progress.rate, receiver->party.node->now - member->progress_at);
    report->rate += rate;
    if (!report->slowest.kind || rate < report->slowest_rate) {
      report->slowest = member->address;
      report->slowest_rank = rank;
      report->slowest_rate = rate;
    }
  }
}

void receiver_report(struct receiver *receiver, bool at_once) {
  struct progress_tally *tally = &receiver->tally;
  const struct drain *drain = &receiver->lease.drain;
  uint64_t now = receiver->party.node->now;
  if (!at_once && !actor_due(&receiver->party.actor, next_report_after(tally->reported_at), now))
    return;
  struct message message = {
      .type = MESSAGE_REPORT,
      .report = {.partition = receiver->party.config.task.partition,
                 .senders = receiver->senders,
                 .joined = receiver->joined,
                 .finished = receiver->finished,
                 .tuples_sent = tally->tuples_sent,
                 .tuples_arrived = tally->tuples_forwarded + drain->cells_drained,
                 .rate = rate_of(tally->last_tuples, now - tally->reported_at),
                 .swaps = drain->swaps,
                 .resends = tally->resends}};
  add_rates(&message.report, receiver);
  if (memcmp(&message.report, &tally->report, sizeof tally->report) != 0)
    session_send(&receiver->lease.session, &message);
  tally->report = message.report;
  tally->last_tuples = 0;
  tally->reported_at = now;
  actor_wake_by(&receiver->party.actor, next_report_after(now));
}
