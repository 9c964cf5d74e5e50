/* A receiver's hold on a switch: it asks for a lease, gets channels for its senders, and drains the
 * cells. It runs on its party's actor, and fails its party. */
#ifndef ASK_CORE_TENANCY_H
#define ASK_CORE_TENANCY_H

#include "core/dial.h"
#include "core/drain.h"
#include "core/party.h"
#include "core/swap_policy.h"

enum tenancy_stage {
  TENANCY_ASKING,
  TENANCY_ATTACHING,
  TENANCY_HELD,
  TENANCY_OVER /* Refused, or drained and given back. */
};

struct tenancy_request {
  struct endpoint controller;
  ask_layout layout;
  uint32_t cells;
};

struct tenancy {
  struct party *party;
  struct merge *merge;
  void (*on_granted)(struct tenancy *tenancy, const struct message_channel *grant);
  enum tenancy_stage stage;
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

void tenancy_start(struct tenancy *tenancy, struct party *party, struct merge *merge,
                   const struct tenancy_request *request,
                   void (*on_granted)(struct tenancy *, const struct message_channel *));
/* Once `senders_done`, it drains the cells a last time and ends. */
void tenancy_step(struct tenancy *tenancy, bool senders_done);
void tenancy_end(struct tenancy *tenancy);

void tenancy_ask_channel(struct tenancy *tenancy, uint32_t rank);
void tenancy_return_channel(struct tenancy *tenancy, struct channel_grant channel);
/* Where senders must send to cross the switch, if not to the receiver. */
ask_address tenancy_hop(const struct tenancy *tenancy);

#endif
