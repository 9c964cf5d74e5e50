/* A tenant of a live switch that has a softswitch of its own under the same terms, and shows both
 * the same frames, one at a time. Its calls wait, through the host. After the first difference or
 * failure they do nothing, so that a check needs no error handling. */
#ifndef ASK_CONFORM_TRIAL_H
#define ASK_CONFORM_TRIAL_H

#include "conform/answers.h"
#include "core/net/dial.h"
#include "core/net/probe.h"
#include "core/switch/choice.h"

enum { TRIAL_LEASES = 2, TRIAL_CHANNELS = 3 };
/* Of attaches and probes. A P4 device looks only into bodies of 8 bytes or more. */
enum { SHORT_FRAME = HEADER_SIZE + RANGE_SIZE };

struct trial_host {
  /* Lets the node run until it has called wake(). */
  void (*wait)(struct trial_host *host);
  void (*wake)(struct trial_host *host);
  void (*report)(struct trial_host *host, const ask_check *check);
};

struct trial_config {
  struct endpoint controller;
  struct backend_choice backend;
  ask_layout layout;
  uint64_t timeout, seed, frames;
};

struct trial_channel {
  struct trial_lease *lease;
  struct channel_grant grant;
  uint32_t next_seq;
};

struct trial_lease {
  struct trial *trial;
  struct session session;
  struct dial dial;
  bool is_answered, is_held;
  struct message_terms terms;
  struct channel_grant last_grant;
  ask_op op;
  uint32_t epoch;
  struct trial_channel channels[TRIAL_CHANNELS];
};

struct trial {
  struct node *node;
  struct trial_host *host;
  struct trial_config config;
  struct actor actor;
  struct failure failure;           /* Ends the run. */
  char difference[DIFFERENCE_SIZE]; /* Ends the check. */
  char note[FAILURE_MESSAGE_SIZE];  /* For the check's report. */
  bool is_skipped;
  uint64_t frames; /* Sent so far. Each bears its number in `offered`, which answers echo. */

  void *reference;
  struct trial_lease leases[TRIAL_LEASES]; /* The first one and its first channel stay. */
  struct ear *ears;
  struct probe path;
  ask_layout layout; /* As granted. */
  struct geometry geometry;

  bool fence_is_out;
  struct answers expected, got;
  uint8_t reply[MAX_FRAME_SIZE]; /* The body of the last answer. */
};

static inline bool trial_goes_on(const struct trial *trial) {
  return !trial->failure.status && !trial->difference[0] && !trial->is_skipped;
}

/* Waits for any event. Returns false instead if the time has come or the run has failed. */
static inline bool trial_wait(struct trial *trial, uint64_t deadline) {
  if (trial->failure.status || actor_due(&trial->actor, deadline, trial->node->now))
    return false;
  trial->host->wait(trial->host);
  return true;
}

static inline struct header header_of_lease(const struct trial_lease *lease, uint8_t type) {
  return (struct header){.type = type,
                         .generation = lease->terms.generation,
                         .index = lease->terms.index,
                         .epoch = lease->epoch};
}

/* With the epoch before the current one, which the switch must replace. */
static inline struct header header_of_channel(const struct trial_channel *channel, uint8_t type) {
  return (struct header){.type = type,
                         .generation = channel->grant.generation,
                         .index = channel->grant.index,
                         .epoch = channel->lease->epoch - 1};
}

#endif
