/* Sends one sender's blocks to one receiver until each row and segment is acknowledged. */
#ifndef ASK_TASK_SEND_OUTFLOW_H
#define ASK_TASK_SEND_OUTFLOW_H

#include "core/net/probe.h"
#include "core/net/window.h"
#include "core/task/send/allowance.h"

struct outflow {
  struct header header;
  ask_address to;
  size_t frame_limit;
  struct geometry geometry;
  bool full_rows;
  bool paused;
  struct allowance allowance;
  struct window windows[STREAMS];
  uint64_t rows_sent, resends, bytes_sent;
};

/* Goes where the probe went. `leased` says whether that was through the switch. */
void outflow_start(struct outflow *outflow, const struct probe *probe,
                   const struct message_welcome *welcome, bool leased, uint64_t timeout);
void outflow_free(struct outflow *outflow);

void outflow_on_acks(struct outflow *outflow, const struct frame *frame, uint64_t now);
/* Sends what may go, and sets the actor's timer. */
void outflow_step(struct outflow *outflow, struct node *node, struct actor *actor);

size_t outflow_backlog(const struct outflow *outflow);
/* In the blocks that are not yet wholly acknowledged. */
uint64_t outflow_tuples_pending(const struct outflow *outflow);
/* Since when it has waited for an ACK in vain, or NEVER. */
uint64_t outflow_waiting_since(const struct outflow *outflow);

#endif
