/* The messages of a feed, which carries a task's records from a sender or a leaf to the next leaf
 * or the receiver. */
#ifndef ASK_WIRE_MESSAGES_LEAF_MESSAGES_H
#define ASK_WIRE_MESSAGES_LEAF_MESSAGES_H

#include "core/wire/messages/fields.h"
#include "core/wire/messages/name_sizes.h"
#include "core/wire/schema.h"

/* The receiver's own switch, as the last leaf on the way to it. */
struct hub {
  ask_address address; /* Of no kind, if there is none. */
  uint64_t id;         /* By which that switch knows that it is meant. */
};

struct message_feed {
  uint64_t token; /* The receiver's. */
  bool is_for_receiver;
  uint8_t leaves_below;
  ask_address receiver;
  struct hub hub;
  char task[NAME_SIZE];
  struct schema schema;
  uint32_t partition, shards, senders;
  uint64_t timeout;
  char backend[BACKEND_NAME_SIZE]; /* Of the leaf that opens it, or "" for a sender. */
  int64_t window;                  /* In milliseconds, or 0. */
};

/* The first one accepts the feed. */
struct message_credit {
  uint64_t bytes;       /* Another block may begin while fewer have been sent in all. */
  uint64_t round_limit; /* For the memory of a leaf's table. */
  bool is_final;        /* All of the task's senders have finished. */
  char backend[BACKEND_NAME_SIZE];
};

/* The blocks of one sender that a round has. They are numbered from 0 in each of its attempts. */
struct span {
  uint32_t rank, attempt, first, end;
};

/* Marks the number of a sender with checkpoints, which stands in the place of a rank. Its span
 * counts segments, and the round has the last of their checkpoints, in the order of the spans. */
#define MEMBER_SPAN (UINT32_C(1) << 31)

static inline bool span_is_of_member(const struct span *span) {
  return span->rank & MEMBER_SPAN;
}

/* Why a round should reach the receiver soon. */
enum urgency { URGENCY_NONE, URGENCY_SENDER_WAITS, URGENCY_WINDOW, URGENCY_LOG_FILLS };

enum { SPANS_A_MESSAGE = 48 };

/* Says what the blocks before it stand for. A long one comes in parts, and the fields from
 * `is_whole` on count only in the last. */
struct message_manifest {
  uint32_t count;
  struct span spans[SPANS_A_MESSAGE];
  bool is_whole;
  uint64_t digest, discarded; /* Of the blocks, and of what the leaves so far have discarded. */
  uint64_t tuples_sent;       /* That the spans had. */
  uint8_t urgency;
  bool is_last; /* The feed has no more. */
};

void code_hub(struct codec *codec, struct hub *hub);
void code_feed(struct codec *codec, struct message_feed *feed);
void code_credit(struct codec *codec, struct message_credit *credit);
void code_manifest(struct codec *codec, struct message_manifest *manifest);

#endif
