/* A coordinator's sessions with the ranks of one group. */
#ifndef ASK_GROUP_COORDINATOR_ROSTER_H
#define ASK_GROUP_COORDINATOR_ROSTER_H

#include "core/net/echo.h"
#include "core/switch/controller.h"

struct rank_session {
  struct roster *roster;
  struct session session;
  ask_address peer;
  struct echo echo;
  bool has_entered, is_ready, requires_switch, avoids_switch, compares_shapes, is_relayed;
  uint64_t process, leaf;
  struct message_ready ready;
  struct message_standing standing;
  uint64_t hash_of_awaited;
};

struct roster {
  const struct controller *controller;
  struct actor *owner;
  struct failure *failure;
  /* Takes all but those of joining and ending. */
  void (*on_message)(struct roster *roster, uint32_t rank, const struct message *message);

  struct message_enter terms; /* Of the first rank to come. */
  uint32_t entered, ready;
  struct rank_session *ranks;
};

/* Needs the fields above the blank line. These two fail only without memory. */
bool roster_open(struct roster *self, const struct message_enter *terms);
/* The rank's place must be free. */
bool roster_admit(struct roster *self, struct link *link, const struct message *message);
void roster_send(const struct roster *self, uint32_t rank, struct message *message);
void roster_close(struct roster *self, const struct failure *why);

#define EACH_RANK(each, roster)                                                                    \
  for (const struct rank_session *(each) = (roster)->ranks;                                        \
       (each) < (roster)->ranks + (roster)->terms.ranks; (each)++)

static inline bool roster_is_full(const struct roster *self) {
  return self->entered == self->terms.ranks;
}

/* Answers a rank that has entered. A leaf does so too. */
void send_admitted(struct session *session, const struct controller *controller,
                   uint64_t probe_token);

struct rank_list {
  char text[96];
};

/* Such as "rank 2" or "ranks 1, 3, ...". `is_named` has an element for each rank. */
struct rank_list rank_list_of(const bool *is_named, uint32_t ranks);

#endif
