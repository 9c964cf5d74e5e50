/* What a receiver tells its switch of the task's progress. No result depends on it. */
#ifndef ASK_TASK_RECEIVE_PROGRESS_H
#define ASK_TASK_RECEIVE_PROGRESS_H

#include "core/wire/messages/watch_messages.h"

struct sender_progress {
  struct message_progress latest;
  uint64_t heard_at, forwarded;
  ask_address address;
  uint32_t rank;
  struct sender_progress *prev, *next; /* NULL, unless it is at work. */
};

struct progress {
  struct sender_progress *at_work;
  uint64_t tuples_sent, tuples_arrived, resends;
  uint64_t last_tuples; /* That finishing senders added since the report, and no rate covers. */
  struct message_report report;
  uint64_t reported_at;
  uint64_t active_at; /* When a sender last joined or had news. */
  uint64_t longest_pause;
};

void progress_add(struct progress *self, struct sender_progress *sender, uint32_t rank,
                  const ask_address *address, uint64_t now);
/* `forwarded` counts the sender's tuples that have arrived in rows. */
void progress_update(struct progress *self, struct sender_progress *sender,
                     const struct message_progress *news, uint64_t forwarded, uint64_t now);
/* `last` may be NULL. Accepts a sender that is not at work. */
void progress_remove(struct progress *self, struct sender_progress *sender,
                     const struct message_progress *last, uint64_t forwarded);
/* Adds the senders' figures to the report. Returns whether it differs from the last one. */
bool progress_complete_report(struct progress *self, struct message_report *report, uint64_t now);

#endif
