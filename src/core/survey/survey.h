/* Finds out what the path to a receiver or a switch is like. A switch on a path shows itself only
 * to frames that bear one of its tokens, so the survey borrows a channel for a probe. */
#ifndef ASK_SURVEY_SURVEY_H
#define ASK_SURVEY_SURVEY_H

#include "core/task/receive/lease_client.h"

enum survey_stage { SURVEY_TIMING, SURVEY_PROBING, SURVEY_LEASING, SURVEY_CROSSING, SURVEY_OVER };

struct survey_findings {
  uint64_t round_trip;     /* The shortest, over TCP. */
  size_t largest_datagram; /* That came back, or 0. */
  ask_path_switch relation;
  char switch_address[ENDPOINT_NAME_SIZE], backend[BACKEND_NAME_SIZE], note[NAME_SIZE];
};

struct survey {
  struct party party;
  enum survey_stage stage;
  struct dial dial;
  struct session session;
  unsigned answers;
  uint64_t asked_at;
  struct message_landmark landmark;
  struct sink sink;
  struct probe probe;
  struct endpoint controller;
  struct lease_client lease;
  bool has_asked_for_channel;
  struct channel_grant channel;
  struct survey_findings findings;
};

/* With no address for the controller, it looks for the switch that a receiver there uses. The
 * party's on_change() follows once it is over, and has let go of the node. */
void survey_start(struct survey *self, struct node *node, const struct party_config *config,
                  const struct endpoint *peer, const struct endpoint *controller);

#endif
