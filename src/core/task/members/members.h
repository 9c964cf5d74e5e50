/* A receiver's senders that have checkpoints: those with an id, and all in a task with windows.
 * Such a member outlives its connection, and with an id its process too. */
#ifndef ASK_TASK_MEMBERS_MEMBERS_H
#define ASK_TASK_MEMBERS_MEMBERS_H

#include "core/columns/result.h"
#include "core/task/party.h"

enum member_stage {
  MEMBER_SENDING,
  MEMBER_FINISHED,
  /* Nobody waits for these two, and only their positions matter. */
  MEMBER_OF_EARLIER_RUN,
  MEMBER_GIVEN_UP
};

/* The times for which a sender has lost input. */
struct gap {
  int64_t from, until;
  bool is_unbounded; /* `until` holds only for times that go by the clock. */
  int64_t noted_at;
};

/* What a receiver's next process must know of one. */
struct member_record {
  char id[NAME_SIZE];   /* Or "". */
  uint64_t incarnation; /* Its process drew this. */
  uint32_t counted;     /* Segments of that process. */
  struct sender_counts counts;
  uint8_t stage;
  bool is_stopping;
  struct claim claim;
  struct gap gap;
  int64_t claimed_at, left_at; /* By the time of day. The second is when it left. */
  struct borrowed position;
};

struct member {
  struct member_record record; /* It owns the position's bytes. */
  struct members *members;
  uint32_t rank; /* In a task without windows. */
  int64_t lateness;
  uint64_t joined_at, lost_at;
  bool is_gone;    /* It is lost, and what it held with it. */
  bool is_overdue; /* A run with a number of senders no longer waits for it. */
  struct failure *loss;

  struct session session;
  ask_address address;
  uint32_t number; /* In its spans; 0 while it waits for its welcome. */
  uint32_t safe;
  bool is_repeat;
  /* Its last process gave no position. If this one does, it has read the same from the start. */
  bool may_resume;
  struct gap gap_if_resumed;
  enum { UNSAVED, BEING_SAVED, SAVED } incarnation_is;

  uint64_t rival, rival_since; /* Another process that has come with its id. */
  bool has_answered;
  UT_hash_handle by_id, by_number;
};

struct members {
  struct party *party;
  struct result_terms *result;
  struct message_welcome welcome; /* The fields that all of them get. */
  /* Without windows: for a member's last checkpoint. */
  void (*on_finished)(struct members *self, const struct member *member, const char *declared);

  struct member *all, *numbered;
  uint32_t last_number, present;
  struct sender_counts counts; /* Since it opened. Its digest is of all that it has counted. */
  uint64_t checkpoints, replays;
  uint64_t save_by; /* Or NEVER. */
  uint64_t review_at;
  char declared[NAME_SIZE]; /* By those that are present. */
  uint64_t busy_since;      /* When one last joined while there was no other. */
};

/* Ends all sessions. */
void members_close(struct members *self, const struct failure *why);
void members_free(struct members *self);

struct member *members_find(const struct members *self, const struct message_join *join);
/* As one that has just been lost, unless it has finished. NULL without memory. */
struct member *members_add(struct members *self, const struct member_record *record);
void members_remove(struct members *self, struct member *member);
void members_save_by(struct members *self, uint64_t time);

/* Fails only without memory. */
bool member_keep_position(struct member *member, struct borrowed position);
/* It gets a new number. */
void member_welcome(struct member *member);
/* What is on its way under its number will not count. */
void member_fence(struct member *member);
void member_end_session(struct member *member, const struct failure *why);
void member_note_gap(struct member *member);
/* Whether it has lost input for this period, or has left with some unsent. Of what became known at
 * `known_since`, since gaps of long before say nothing of a later backfill. */
bool member_has_gap(const struct member *member, int64_t start, int64_t end, bool is_live,
                    int64_t known_since);

/* Tells them of any change in these two, and gives up on those that have been lost for too long. */
void members_step(struct members *self, struct hub hub, bool is_paused);
void members_give_verdict(struct members *self, const struct message_verdict *verdict);
void members_stats(const struct members *self, ask_stats *stats);

static inline uint64_t members_now(const struct members *self) {
  return self->party->node->now;
}

static inline int64_t members_window(const struct members *self) {
  return self->party->config.task.window;
}

static inline bool member_is_lost(const struct member *member) {
  return member->record.stage == MEMBER_SENDING && !member->session.link;
}

static inline void member_record_retire(struct member_record *record) {
  if (record->stage <= MEMBER_FINISHED)
    record->stage = record->stage == MEMBER_FINISHED ? MEMBER_OF_EARLIER_RUN : MEMBER_GIVEN_UP;
}

/* How long a window waits for a sender beyond its due time. */
static inline uint64_t patience_for(int64_t lateness) {
  return MIN(MAX((uint64_t)lateness * MILLISECOND, SECOND), 5 * SECOND);
}

/* Says how it was lost, for one that has not come back. */
void member_explain_loss(const struct member *member, struct failure *failure);

/* As in "sender \"a\" at 10.0.0.1:4000". */
struct member_name {
  char text[256];
};
struct member_name member_name(const struct member *member);

#endif
