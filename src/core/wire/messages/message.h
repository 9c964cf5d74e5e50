/* The messages of TCP connections, whose use docs/internals/protocol.md tells.
 *
 * Each side first sends a greeting: "ASK", the version (1), flags (1: it has a secret, 2: and AES)
 * and a public key (32). With a secret it then sends the tag of an empty message as proof, as in
 * io/sockets/cipher.h. Without one, an empty message refuses a peer of another user or host.
 *
 * Each message then follows its size (4). It has a type (1), a session (4), and the fields that
 * message.c lists in order, with big-endian integers. A block's bytes come after its fields. */
#ifndef ASK_WIRE_MESSAGES_MESSAGE_H
#define ASK_WIRE_MESSAGES_MESSAGE_H

#include "core/base/address.h"
#include "core/base/failure.h"
#include "core/wire/block.h"
#include "core/wire/messages/checkpoint.h"
#include "core/wire/messages/group_messages.h"
#include "core/wire/messages/leaf_messages.h"
#include "core/wire/messages/watch_messages.h"

enum { MOST_QUERY_SIZE = 4096, MAX_MESSAGE_SIZE = 5632 }; /* Without the bytes of a block. */

#define ANY_RANK UINT32_MAX

enum message_type {
  MESSAGE_PING = 1,
  MESSAGE_PONG = 2,
  MESSAGE_END = 3,
  /* Between a sender and a receiver. */
  MESSAGE_JOIN = 4,
  MESSAGE_WELCOME = 5,
  MESSAGE_PAUSE = 6,
  MESSAGE_FINISH = 7,
  MESSAGE_FINISHED = 8,
  MESSAGE_VERDICT = 9,
  /* Between a receiver and a controller. */
  MESSAGE_LEASE = 10,
  MESSAGE_TERMS = 11,
  MESSAGE_GRANT = 12,
  MESSAGE_GRANTED = 13,
  MESSAGE_REVOKE = 14,
  /* Between a rank and its group's coordinator. */
  MESSAGE_ENTER = 15,
  MESSAGE_ADMITTED = 16,
  MESSAGE_READY = 17,
  MESSAGE_PEERS = 18,
  MESSAGE_FORMED = 19,
  MESSAGE_POST = 20,
  MESSAGE_ORDER = 21,
  MESSAGE_STANDING = 22,
  MESSAGE_REDO = 23,
  /* From a sender to its receiver, and from that to its controller. */
  MESSAGE_PROGRESS = 24,
  MESSAGE_REPORT = 25,
  /* Between an onlooker and a controller. */
  MESSAGE_INSPECT = 26,
  MESSAGE_SUMMARY = 27,
  MESSAGE_TENANT = 28,
  /* From a receiver to a sender, which echoes it. It is asked before the result if any sender has
   * no rank, since a restart can come before a death is noticed, and when an id comes twice. */
  MESSAGE_ROLL_CALL = 29,
  /* Of streams. */
  MESSAGE_BLOCK = 30,
  MESSAGE_RECEIVED = 31,
  MESSAGE_RESUME = 32,
  MESSAGE_RESUMED = 33,
  /* Of rounds: four from a receiver to a sender, and three back. LOG_FILLS asks for the round to
   * end. STALLED says that the switch does not answer, so the receiver gives up its lease. */
  MESSAGE_CHANNEL = 34,
  MESSAGE_ROUND = 35,
  MESSAGE_COMMIT = 36,
  MESSAGE_REPLAY = 37,
  MESSAGE_ROUND_END = 38,
  MESSAGE_LOG_FILLS = 39,
  MESSAGE_STALLED = 40,
  /* Between two ranks. */
  MESSAGE_MEET = 41,
  MESSAGE_MET = 42,
  /* Of a feed, which also carries blocks. */
  MESSAGE_FEED = 43,
  MESSAGE_CREDIT = 44,
  MESSAGE_MANIFEST = 45,
  /* About leaves: three from a receiver to a sender, and one back. LEAF_REPLAY answers LEAF_LOST:
   * no more blocks of that attempt will count, so the sender sends its log on the stream. */
  MESSAGE_HUB = 46,
  MESSAGE_SAFE = 47,
  MESSAGE_LEAF_REPLAY = 48,
  MESSAGE_LEAF_LOST = 49,
  /* From a receiver to a sender whose rows the switch does not keep. */
  MESSAGE_UNKEPT = 50,
  /* Of no session: a frame in the place of a block. */
  MESSAGE_FRAME = 51,
  /* From whoever surveys a path, and back. */
  MESSAGE_SURVEY = 52,
  MESSAGE_LANDMARK = 53,
  /* Of a stream, to the side that dialled: nothing of it has come for a long time. */
  MESSAGE_UNHEARD = 54,
  /* From a sender to a receiver, whenever it has learnt more of them. */
  MESSAGE_TYPES = 55,
  /* Of a feed: a checkpoint in the place of a block. */
  MESSAGE_CHECKPOINT = 56,
  /* With full rows: from a sender to a receiver, from that to its controller, and back. */
  MESSAGE_MISSES = 57,
  MESSAGE_READ_CELLS = 58,
  MESSAGE_CELLS = 59,
  /* To resize a lease: from a controller to a receiver and on to its senders, and the answer. */
  MESSAGE_RECALL = 60,
  MESSAGE_VACATED = 61,
};

/* Closes a session, in either direction. */
struct message_end {
  int32_t status;
  bool try_again;
  bool lost; /* Never sent: the connection failed, and `text` says how. */
  char text[FAILURE_MESSAGE_SIZE];
};

/* What the parties to a task must agree on. */
struct task_identity {
  char name[NAME_SIZE];
  char run[NAME_SIZE];
  uint32_t partition, partitions;
  struct schema schema; /* A sender that takes its receiver's operators has ASK_OP_DEFAULT. */
  uint8_t decimals;
  struct borrowed query;    /* Of a table: the names of its keys and aggregates, each with a NUL. */
  int64_t window, lateness; /* In milliseconds. A sender that takes its receiver's has 0. */
};

/* Names a stream on a new connection. */
struct message_resume {
  uint64_t token;
  uint32_t attempt;  /* Rises with each, so that a late one can be told. */
  uint64_t received; /* Messages so far. */
};

/* Opens a stream between two ranks of the group that has this token. */
struct message_meet {
  struct message_resume stream;
  uint64_t token;
  uint32_t from, to;
};

struct message_block {
  uint32_t shard, tuples, size;
  const uint8_t *bytes; /* All that follows the fields. */
  bool is_wide;
};

static inline struct message_block message_of_block(const struct block *block) {
  return (struct message_block){block->shard, block->tuples, block->size, block->bytes,
                                block->is_wide};
}

/* A copy of its records. NULL without memory. */
struct block *block_of_message(const struct message_block *given);

struct message_join {
  struct message_resume stream;
  struct task_identity task;
  uint32_t rank;
  bool has_rank;  /* Of its own. Otherwise `rank` is ANY_RANK, or what partition 0 assigned. */
  bool is_repeat; /* As partition 0 has found, so that of two twins one counts everywhere. */
  char backend[BACKEND_NAME_SIZE]; /* That the task must run on, or "" for any. */
  char id[NAME_SIZE];
  struct {
    uint64_t incarnation; /* Drawn when the sender opened. */
    bool is_rejoin;
    uint32_t safe; /* Segments, as it was last told, and their digest. */
    uint64_t digest_safe;
  } member;
};

/* A generation of 0 means that there is none. */
struct channel_grant {
  uint64_t generation;
  uint32_t index;
  uint32_t window; /* In rows: a power of two. */
};

#define NO_RECORD_OF_SENDER "the receiver was restarted, and has no record of this sender"

/* For a sender with checkpoints. */
struct message_member {
  uint32_t number;        /* For its spans. Any other sender has 0. */
  uint32_t counted, safe; /* Segments. */
  struct borrowed position;
  uint64_t tuples_left; /* For a repeat: how many it should find after that position. */
};

struct message_welcome {
  uint32_t rank, senders, shards; /* Senders that come and go count as 0. */
  struct schema schema;
  bool paused;
  bool is_repeat;  /* The rank has come before, so this sender sends only its digest. */
  bool has_switch; /* So MESSAGE_CHANNEL or MESSAGE_REPLAY follows. */
  bool switch_may_be_slow;
  char run[NAME_SIZE];
  uint64_t token; /* By which leaves find the receiver. */
  struct hub hub;
  int64_t window, lateness;
  bool saves; /* So nothing is safe before it is in the state file. */
  struct message_member member;
};

/* How a sender's rows reach the switch. Without a generation, it gets no channel. */
struct message_row_terms {
  struct channel_grant grant;
  uint32_t round;
  ask_layout layout;
  ask_address hop; /* Where its frames go, if not to the receiver. */
  char backend[BACKEND_NAME_SIZE];
  char crossing[NAME_SIZE]; /* Names a switch on the path, whose failure silences both sides. */
};

/* Rounds are numbered within a lease, so each message about one names the sender's channel. The
 * last three fields are those of MESSAGE_ROUND_END. */
struct message_round {
  uint64_t generation;
  uint32_t number;
  uint64_t digest;
  bool has_negative;
  bool is_last; /* The sender has no more use for the channel. */
};

/* Carries a tuple_list. */
struct message_tuples {
  struct message_block block;
  bool is_last; /* Of cells. The rest is for misses, as their frames would have had it. */
  uint64_t generation;
  uint32_t round, epoch, offered;
};

struct message_finish {
  uint64_t digest;
  uint64_t input_digest; /* The same for any sender with the same tuples. */
  uint64_t tuples_in, tuples_sent, tuples_bypassed;
  uint64_t bytes_sent, bytes_as_records; /* The second is what it would have sent with no switch. */
  struct message_progress progress;
  uint32_t replays;         /* Those that it has done. A finish from before a replay is void. */
  uint32_t rounds_needed;   /* Its rows count once this many rounds are committed. */
  uint32_t blocks_needed;   /* And its records once so many blocks through its leaf are. */
  bool is_patient;          /* It waits for the verdict, so an early commit is no use to it. */
  char declared[NAME_SIZE]; /* What the tuples stand for, or "". */
};

enum { MISS_CAUSES = ASK_MISS_FEW_CELLS + 1 };

struct message_verdict {
  uint64_t tuples_sent;
  uint64_t tuples_arrived[MISS_CAUSES];
};

static inline double share_kept(uint64_t sent, uint64_t arrived) {
  return sent ? 1 - (double)arrived / (double)sent : 0;
}

/* Sets the share kept, and the main cause of the rest. */
void verdict_stats(const struct message_verdict *verdict, ask_stats *stats);

struct message_lease {
  char task[NAME_SIZE];
  uint8_t op;
  ask_layout layout;
  uint32_t cells;
  uint64_t expiry;    /* Of silence. */
  bool allows_clear;  /* Its user has named a backend, so rows may go unsealed if that needs it. */
  bool takes_records; /* The switch may be the receiver's hub. */
  bool wants_cells;   /* Even where merging records is faster. */
  bool fits_no_cells;
  uint64_t job; /* The same for all partitions of a task, or 0. */
};

struct message_terms {
  uint64_t generation;
  uint32_t index;
  uint32_t cells;  /* With 0 and no generation, it refuses the lease. */
  uint64_t hub_id; /* 0 unless it merges the task's records. */
  ask_layout layout;
  bool on_path;
  bool is_down; /* It refuses because its device does not work. */
  char backend[BACKEND_NAME_SIZE];
  char refusal[NAME_SIZE];
};

/* GRANT lacks the channel, and REVOKE has only that. */
struct message_channel {
  uint32_t rank, senders;
  bool is_neighbour; /* The sender is on the switch's host. */
  struct channel_grant channel;
};

struct message_landmark {
  bool is_switch;
  char backend[BACKEND_NAME_SIZE]; /* If it is. */
  ask_address switch_address;      /* Otherwise of one that a receiver there uses, if any. */
};

struct message {
  uint8_t type;
  uint32_t session;
  const void *listener; /* Never sent: within a node, which of its listeners was dialled. */
  union {
    struct message_end end;
    struct message_join join;
    struct message_welcome welcome;
    struct message_resume resume;
    uint64_t received;
    struct message_block block;
    struct message_row_terms channel;
    struct message_round round;
    struct message_tuples tuples;
    bool paused;
    struct column_types types;
    struct message_finish finish;
    struct message_verdict verdict;
    struct message_lease lease;
    struct message_terms terms;
    struct message_channel grant;
    struct message_enter enter;
    struct message_admitted admitted;
    struct message_ready ready;
    struct message_peers peers;
    struct message_formed formed;
    struct message_post post;
    struct message_order order;
    struct message_standing standing;
    struct message_redo redo;
    struct message_meet meet;
    struct message_feed feed;
    struct message_credit credit;
    struct message_manifest manifest;
    struct hub hub;
    uint64_t survey_token; /* Of the probes to echo. */
    struct message_landmark landmark;
    uint32_t safe; /* Segments, or blocks of those that a sender has given its leaf. */
    struct message_progress progress;
    struct message_report report;
    struct message_summary summary;
    struct message_tenant tenant;
  };
};

static inline bool message_has_block(const struct message *message) {
  return message->type == MESSAGE_BLOCK || message->type == MESSAGE_FRAME ||
         message->type == MESSAGE_CHECKPOINT || message->type == MESSAGE_MISSES ||
         message->type == MESSAGE_CELLS;
}

size_t message_encode(uint8_t out[MAX_MESSAGE_SIZE], const struct message *message);
bool message_decode(struct message *message, const uint8_t *data, size_t size);

#endif
