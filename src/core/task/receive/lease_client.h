/* A receiver's hold on a switch: it asks for a lease, gets channels for its senders, and drains the
 * cells. It runs on its party's actor, and fails its party. */
#ifndef ASK_TASK_RECEIVE_LEASE_CLIENT_H
#define ASK_TASK_RECEIVE_LEASE_CLIENT_H

#include "core/net/dial.h"
#include "core/task/party.h"
#include "core/task/receive/drain.h"
#include "core/task/receive/swap_policy.h"

enum lease_client_stage {
  LEASE_ASKING,
  LEASE_ATTACHING,
  LEASE_HELD,
  LEASE_OVER /* Refused, or drained and given back. */
};

struct lease_request {
  struct endpoint controller;
  ask_layout layout;
  uint32_t cells;
};

struct lease_client {
  struct party *party;
  struct merge *merge;
  void (*on_granted)(struct lease_client *lease, const struct message_channel *grant);
  enum lease_client_stage stage;
  struct message_terms terms; /* Until they come, what is asked for. */
  struct dial dial;
  struct session session;
  struct sink sink;
  char crossing[NAME_SIZE]; /* For messages: the switch, if it is on the path. */
  struct probe probe;
  struct drain drain;
  struct swap_policy policy;

  uint64_t cells_before_drain, keys_before_drain;
};

void lease_client_start(struct lease_client *lease, struct party *party, struct merge *merge,
                        const struct lease_request *request,
                        void (*on_granted)(struct lease_client *, const struct message_channel *));
/* Once `senders_done`, it drains the cells a last time and ends. */
void lease_client_step(struct lease_client *lease, bool senders_done);
void lease_client_end(struct lease_client *lease);

void lease_client_ask_channel(struct lease_client *lease, uint32_t rank);
void lease_client_return_channel(struct lease_client *lease, struct channel_grant channel);
/* Where senders must send to cross the switch, if not to the receiver. */
ask_address lease_client_hop(const struct lease_client *lease);

#endif
