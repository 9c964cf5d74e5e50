/* libask: senders push (key, value) tuples, a switch on the way adds up what it can, and the
 * receiver pulls exact totals or an error that names the cause.
 *
 * Conventions:
 *  - A call that can fail returns a negative ask_status. The object's *_error() gives the message,
 *    except where ASK_ERROR_USAGE says that a struct to be filled has a wrong size or does not
 *    apply.
 *  - A struct begins with its size, which the caller sets. Zero or NULL in any other field means
 *    "the environment variable, else the default". The library copies what it keeps.
 *  - A program built against an older header keeps working. One that sets a field which the loaded
 *    library lacks gets ASK_ERROR_USAGE.
 *  - A call may come from any thread, unless it says otherwise. Closing an object must not overlap
 *    another call on it.
 *  - The library installs no signal handler, and prints only through the log callback.
 *  - A forked child gets ASK_ERROR_USAGE from its parent's objects; closing them there does
 *    nothing. It holds none of its parent's sockets, and may open objects of its own. */
#ifndef ASK_ASK_H
#define ASK_ASK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ASK_API __attribute__((visibility("default")))

#define ASK_VERSION "0.2.0"
#define ASK_VERSION_MAJOR 0
#define ASK_VERSION_MINOR 2
#define ASK_VERSION_PATCH 0

#define ASK_MAX_KEY_SIZE 65535
#define ASK_MAX_NAME_SIZE 255
#define ASK_MAX_SENDERS 1048576
#define ASK_MAX_PARTITIONS 4096
#define ASK_MAX_DECIMALS 18
#define ASK_MAX_COLUMNS 64
#define ASK_MAX_THREADS 256

typedef enum ask_status {
  ASK_OK = 0,
  ASK_AGAIN = -1,           /* Not yet. For a non-blocking task, poll ask_task_fd() and repeat. */
  ASK_ERROR_USAGE = -2,     /* A bad option, setting, batch or order of calls. */
  ASK_ERROR_MEMORY = -3,    /* An allocation failed, or the receiver reached its memory limit. */
  ASK_ERROR_SYSTEM = -4,    /* The system refused: a busy port, an unknown address, a key file. */
  ASK_ERROR_BACKEND = -5,   /* The backend is unknown, or cannot run here. */
  ASK_ERROR_REFUSED = -6,   /* The peers disagree: rank, run, operator, secret or version. */
  ASK_ERROR_TIMEOUT = -7,   /* A peer never came or fell silent, or the deadline passed. */
  ASK_ERROR_PEER = -8,      /* A sender or receiver died or gave up. */
  ASK_ERROR_SWITCH = -9,    /* The switch is out of reach, or lost a group's cells. */
  ASK_ERROR_OVERFLOW = -10, /* A total does not fit its type. */
  ASK_ERROR_CORRUPT = -11,  /* What arrived is not what was sent. */
  ASK_ERROR_CANCELLED = -12 /* This handle's own caller gave up. */
} ask_status;

typedef enum ask_op {
  ASK_OP_DEFAULT = 0, /* A receiver sums; a sender takes its receiver's operator. */
  ASK_OP_SUM = 1,
  ASK_OP_COUNT = 2,
  ASK_OP_MIN = 3,
  ASK_OP_MAX = 4
} ask_op;

/* What a receiver's totals are pulled as. One that does not fit fails the task. */
typedef enum ask_value_type {
  ASK_VALUE_INT64 = 0,     /* For ask_pull(). For a table it is the same as the next. */
  ASK_VALUE_AS_PUSHED = 1, /* For ask_pull_rows(): in the types that the senders pushed. */
  ASK_VALUE_TEXT = 2,      /* For ask_pull_rows(): every column as strings, which any total fits. */
  ASK_VALUE_WIDE_SUMS = 3  /* As pushed, but sums of integers as decimals of 38 digits. */
} ask_value_type;

typedef enum ask_role {
  ASK_ROLE_DEFAULT = 0, /* With `to` alone a sender, with `listen` alone a receiver, else both. */
  ASK_ROLE_SENDER = 1,
  ASK_ROLE_RECEIVER = 2,
  ASK_ROLE_BOTH = 3
} ask_role;

typedef enum ask_toggle { ASK_TOGGLE_DEFAULT = 0, ASK_ON = 1, ASK_OFF = 2 } ask_toggle;

typedef enum ask_log_level {
  ASK_LOG_DEFAULT = 0,
  ASK_LOG_ERROR = 1,
  ASK_LOG_WARN = 2,
  ASK_LOG_INFO = 3,
  ASK_LOG_DEBUG = 4
} ask_log_level;

/* Called with the context locked, from any thread: it must not call libask. */
typedef void ask_log_fn(void *user, ask_log_level level, const char *message);

/* The version of the loaded library, which may be newer than ASK_VERSION. */
ASK_API const char *ask_version(void);
/* An ask_status in a word, such as "timeout". For what went wrong, use the object's *_error(). */
ASK_API const char *ask_status_name(int status);
/* "sum", "count", "min", "max" or "default"; "unknown" for any other value. */
ASK_API const char *ask_op_name(ask_op op);
/* The built-in backends, by index from 0; NULL after the last. */
ASK_API const char *ask_backend_name(size_t index);

/* ---- Contexts ----------------------------------------------------------------------------- */

/* Owns sockets, connections, the backend and a thread. Tasks that name none share one, which lives
 * while any of them does, and reads the environment when the first of them opens. Senders and
 * receivers of one context skip the network stack, unless they use a switch elsewhere. */
typedef struct ask_context ask_context;

/* The default backend, "auto", uses whatever switch a task or group names, and otherwise none. Any
 * other name is binding: where another backend answers, or none does, opening fails. */
typedef struct ask_context_options {
  size_t size;
  const char *backend;  /* ASK_BACKEND: "auto", one of ask_backend_name(), or a module's path. */
  const char *key_file; /* ASK_KEY_FILE: holds the secret that all traffic is encrypted with. */
  const void *secret;   /* The secret itself, 16 bytes or more; wins over key_file. */
  size_t secret_size;
  const char *io;   /* Reserved, and ignored. */
  const char *simd; /* ASK_SIMD: "portable", "avx2" or "avx512". Default: the CPU's best. */
  ask_log_fn *log;  /* Default: a line on standard error, which is dropped if it would block. */
  void *log_user;
  ask_log_level log_level; /* ASK_LOG. Default: warn. */
  bool insecure;           /* ASK_INSECURE=1: without a secret, meets other users and hosts. */
  bool no_thread;          /* The caller drives the context: see ask_context_progress(). */
  uint8_t reserved[2];
  const char *device;  /* ASK_DEVICE: a P4 switch's HOST:PORT, or another backend's settings. */
  const char *kernels; /* ASK_KERNELS: modules with operators for allreduce, with colons between. */
} ask_context_options;

typedef struct ask_context_info {
  size_t size;
  const char *backend; /* As asked for; a task's stats say what carried it. These strings live as
                          long as the context. */
  const char *io;      /* "sockets", or the backend's name if frames go through it. */
  const char *io_note; /* Reserved, and empty. */
  const char *simd;
  bool segmentation; /* UDP_SEGMENT and UDP_GRO work. */
  bool has_secret;
  uint8_t reserved[6];
} ask_context_info;

/* Sets *context even on failure, so that ask_context_error() can explain; close it either way. */
ASK_API int ask_context_open(ask_context **context, const ask_context_options *options);
/* Close its tasks and its switch first. Accepts NULL. */
ASK_API void ask_context_close(ask_context *context);
/* One line, or "" while all is well. Lives with the context. */
ASK_API const char *ask_context_error(const ask_context *context);
/* Fills *info with what the context has chosen to use. */
ASK_API int ask_context_describe(ask_context *context, ask_context_info *info);

/* With no_thread: readable when ask_context_progress() has work to do. Only poll it. */
ASK_API int ask_context_fd(ask_context *context);
/* With no_thread, call this whenever ask_context_fd() is readable, or peers will take the silence
 * for a failure. It never blocks. Blocking calls make progress by themselves. */
ASK_API int ask_context_progress(ask_context *context);

/* ---- Tasks -------------------------------------------------------------------------------- */

/* One process's part in one run of an aggregation: a sender, a receiver, or both.
 * Every later call returns the first error, which ends the task for all who still need this part.
 */
typedef struct ask_task ask_task;

typedef struct ask_task_options {
  size_t size;
  ask_context *context;
  /* What senders and receivers meet by. Default: "default", or for a handle that is both and has no
   * address, a name of its own. */
  const char *name;
  const char *run;    /* ASK_RUN. A sender that gives an id joins only the run with that id. */
  const char *listen; /* Receiver: HOST:PORT, for TCP and UDP. Port 0 picks a free one. */
  const char *to;     /* Sender: HOST:PORT of each partition's receiver, with commas between.
                         Default: the receivers in this context. */
  ask_role role;
  ask_op op;
  ask_value_type value_type; /* Receiver. */
  uint32_t columns;          /* Values for each key, at most ASK_MAX_COLUMNS, and the same for
                                all peers. Default: 1. */
  uint32_t decimals;         /* Values count units of 10^-decimals. Peers must agree on it. */
  uint32_t senders; /* Receiver: how many there are, its own included. One more fails the task.
                       Default: 1, and it waits 0.25 s to see whether a second one comes. */
  uint32_t rank;    /* Sender: read if has_rank, else the receiver assigns one. A rank that comes
                       again adds nothing, and fails the task unless its tuples are the same. */
  bool has_rank;
  bool nonblocking;        /* Calls return ASK_AGAIN instead of waiting. */
  bool open_in_background; /* Leaves ask_task_open()'s wait to later calls, which can be cancelled.
                            */
  bool defer_verdict;      /* Receiver: the senders hear the verdict only after ask_confirm(). */
  uint32_t partition;      /* Receiver: which share of the keys it owns, from 0. */
  uint32_t partitions;     /* Default: the number of addresses in `to`, else 1. */

  uint64_t timeout_ms;      /* ASK_TIMEOUT: for a peer's silence, or unacknowledged data. */
  uint64_t join_timeout_ms; /* For a receiver, or the next sender, to come. Default: timeout_ms. */
  uint64_t deadline_ms;     /* For the whole task, from opening. Default: none. */

  uint64_t memory_limit;      /* Receiver: bytes for all that it holds, with its queues and an
                                 embedded switch, but not a sender's combiner or replay log.
                                 Default: 3/4 of the host's memory, or of the cgroup's limit. */
  const char *switch_address; /* ASK_SWITCH. Receiver: HOST:PORT of `ask switch`. With "", a named
                                 backend is embedded. */
  const char *layout;         /* ASK_LAYOUT. Receiver: "wide", "paper" or "SINGLES/PAIRS/QUADS". */
  /* ASK_CELLS. Receiver: a power of two, an array and copy. Default: 65,536, or 64 of an embedded
   * software switch if the task's only sender combines in this process. */
  uint32_t cells;

  ask_toggle combine;       /* ASK_COMBINE. Sender: merge hot keys before sending. Default: on. */
  uint64_t combiner_memory; /* Sender: bytes that the combiner may grow to. Default: 40 MiB. */

  const ask_op *column_ops; /* An operator for each column. Default: `op` for all of them. */
  uint64_t replay_memory;   /* Sender: bytes that it keeps until the receiver has them safe
                               from the switch. With less, the switch is emptied more often.
                               Default: 64 MiB, or 104 MiB without the combiner. */
  /* Receiver: how many merge at once, up to ASK_MAX_THREADS. Default: all cores. Every sender keeps
   * a buffer for each, so lower it in a process with many receivers. */
  uint32_t threads;
  uint32_t reserved;
  /* ASK_VIA. Sender: HOST:PORT of an `ask switch` nearby, which merges for its neighbours. */
  const char *via;
  /* Receiver: a directory, in which it goes on past memory_limit. No file is ever left there. */
  const char *spill_dir;
  /* Either of these makes the task a table, as in ask/table.h. They are lists with commas between,
   * in which a name may be in double quotes. An aggregate is count, count:COLUMN, sum:COLUMN,
   * mean:COLUMN, min:COLUMN, max:COLUMN, approx_distinct:COLUMN, or a percentile such as
   * approx_p99.9:COLUMN, and NAME= before it names it. Peers must agree. */
  const char *keys;
  const char *aggregates;

  /* Receiver: gives a result for each window of this length, as in ask/window.h. If it listens and
   * has no number of `senders`, they come and go. Sender: if set, it must be the receiver's. */
  uint64_t window_ms;
  /* How far out of order times may be. Default: the receiver's; 5 s, or a shorter window_ms. */
  uint64_t lateness_ms;
  /* Sender: who it is across restarts. See ask_resume(). It does not go with a rank. */
  const char *id;
  /* ASK_STATE_DIR. Receiver that listens, with windows: where it keeps what must survive a restart.
   * Default: systemd's STATE_DIRECTORY, else "ask" in XDG_STATE_HOME or ~/.local/state. */
  const char *state_dir;
  /* Receiver with a state: the file to which the program alone appends each window, before it asks
   * for the next. If it dies meanwhile, the next receiver cuts that part off as it opens, and gives
   * the window again. Without this, such a window is lost. */
  const char *window_file;
} ask_task_options;

/* Tuples in columns. With offsets alone, key i is keys[offsets[i] .. offsets[i + 1]), as in Arrow.
 * With lengths too, it is keys[offsets[i] .. offsets[i] + lengths[i]).
 * With neither, it is keys[i * key_width .. (i + 1) * key_width).
 * Pulled batches always have the first form. */
typedef struct ask_batch {
  size_t size;
  size_t count;
  const void *keys;
  size_t
      keys_size; /* Readable bytes at keys. Needed with lengths; else 0 means the last key's end. */
  const uint32_t *offsets;
  const uint32_t *lengths;
  size_t key_width;
  const int64_t
      *values; /* The columns of each tuple in turn. NULL means all 1. Counting ignores them. */
  const int64_t *times; /* With windows: of each tuple, in ms since 1970. Default: the clock. */
} ask_batch;

typedef struct ask_task_info {
  size_t size;
  const char
      *address; /* Where the receiver listens, with the real port, or "". Lives with the task. */
  ask_op op;    /* Of the first column. These three are known to a sender once it has joined. */
  uint32_t rank;
  uint32_t senders;
  uint32_t partitions;
  uint64_t memory_limit; /* Receiver. */
  uint64_t window_ms;    /* Or 0. A sender knows these two once it has joined. */
  uint64_t lateness_ms;
} ask_task_info;

/* Why tuples reached the receiver instead of staying in the switch. */
typedef enum ask_miss_cause {
  ASK_MISS_NONE = 0,       /* None did, no switch was asked for, or the verdict is not in. */
  ASK_MISS_NO_LEASE = 1,   /* The switch refused the task, was down, or was lost. */
  ASK_MISS_NO_CHANNEL = 2, /* Senders got no channel, or their path does not cross the switch. */
  ASK_MISS_TOO_LARGE = 3,  /* Keys too long for the cells, or values too large. */
  ASK_MISS_NEW_KEYS = 4,   /* Each key must arrive once, so keys that seldom repeat gain little. */
  ASK_MISS_FEW_CELLS = 5   /* Other keys held the cells. */
} ask_miss_cause;

/* "none", "no_lease", "no_channel", "too_large", "new_keys" or "few_cells"; else "unknown". */
ASK_API const char *ask_miss_cause_name(ask_miss_cause cause);

/* On a receiver, tuples_in and tuples_sent cover the senders that have finished. tuples_in counts
 * their tuples for all partitions, since the combiner comes before the choice of partition. */
typedef struct ask_stats {
  size_t size;
  const char *backend;  /* Of the switch that the tuples cross, or "none". Lives with the task. */
  uint64_t tuples_in;   /* Pushed. */
  uint64_t tuples_sent; /* Left by the combiner. */
  uint64_t tuples_bypassed;  /* Of those sent: key or value too large for the switch's cells. */
  uint64_t tuples_forwarded; /* Receiver: arrived in rows or records, the bypassed included. */
  uint64_t cells_drained;    /* Receiver. */
  uint64_t drain_bytes;      /* Receiver. */
  uint64_t swaps;            /* Receiver: one for each round, the last included. */
  uint64_t cells;            /* Receiver: leased, an array and copy. */
  uint64_t keys;             /* Receiver: distinct so far. */
  uint64_t memory; /* The most bytes counted against memory_limit. Of a handle that only sends: what
                      its combiner held at the last push. */
  uint64_t senders_joined;   /* Receiver. */
  uint64_t senders_finished; /* Receiver. */
  uint64_t rows_sent;        /* Sender: first transmissions. */
  uint64_t resends;          /* Sender: rows sent again. */
  uint64_t bytes_sent;       /* Sender: in data frames and streams. */
  double kept; /* After the verdict: 1 - (forwarded + drained) / sent, over all senders. */
  ask_miss_cause miss_cause; /* After the verdict: what accounts for most of the rest. */
  uint32_t reserved;
  uint64_t switch_losses;   /* Receiver: times that it lost its switch, or gave up on it. */
  uint64_t tuples_replayed; /* Sender: meant for a switch, and sent without it. */
  uint64_t reconnections;   /* Broken connections that were made again. */
  /* Up to windows_lost, for windows and senders with an id. A receiver's cover all its senders. */
  uint64_t checkpoints;
  uint64_t replays;      /* Times that a sender joined again, to send what had not been counted. */
  uint64_t late_records; /* Pushed for a window that their sender had passed. */
  uint64_t bad_records;  /* As in ask_progress. */
  uint64_t lag_ms;       /* How far the slowest sender that is behind trails the clock. */
  uint64_t senders_present; /* Receiver, as are those below. */
  uint64_t senders_lost;    /* And still expected back. */
  uint64_t windows_open;
  uint64_t windows_complete; /* These two count what ask_next_window() has given. */
  uint64_t windows_incomplete;
  uint64_t windows_lost; /* That an earlier receiver was giving out when it died. */
  /* Receiver, after the verdict: how many fewer bytes crossed its link, both ways, than would have
   * with no switch. It may be negative. It is 0 if a sender has an id, or none has a link. */
  int64_t bytes_saved;
  uint64_t resizings; /* Receiver: times that its lease was resized, for a fair share. */
} ask_stats;

/* Returns once a receiver listens and has its lease, and a sender has joined; a non-blocking task
 * returns at once. NULL options give a sum within this handle. A peer's host name is looked up
 * until the join timeout, so it need not exist yet. Only a host name in `listen` makes even a
 * non-blocking task wait, for at most timeout_ms.
 * Sets *task even on failure, so that ask_task_error() can explain; close it either way. */
ASK_API int ask_task_open(ask_task **task, const ask_task_options *options);

/* Adds the batch to this sender's stream. Returns an error, or how many tuples it took, from the
 * front: all of them, unless the task is non-blocking, when it takes a millisecond's worth at most.
 * The batch is the caller's again on return. It waits while 2 MiB are undelivered, or while the
 * replay log is full. Receivers take data in the background, so processes that all push to each
 * other and then pull cannot deadlock. Up to 32 threads that push at once work in parallel. */
ASK_API int64_t ask_push(ask_task *task, const ask_batch *batch);

/* Sender: says in any words what its keys and values stand for, such as the headings of its
 * columns. The task fails if another sender says something else. Call it before ask_finish(). */
ASK_API int ask_declare(ask_task *task, const char *text);

/* Ends this sender's stream, and returns once the receivers have all of it safe. Through a switch
 * that takes up to a second longer, in which other senders may finish too. From then on its tuples
 * count, even if it cancels, closes or dies; but once it has ended other than by closing, the next
 * sender fails the task unless all have ranks, since it may be the same. A push that comes later,
 * from any thread, is an error. Threads that call this at once share the work of emptying the
 * combiner. */
ASK_API int ask_finish(ask_task *task);

/* Finishes this handle's sender, then waits for the verdict: ASK_OK if the result is whole. A
 * sender hears from every partition; a handle that receives waits for its own. A sender that stays
 * for the verdict should skip ask_finish(), which makes the receiver empty its switch early. */
ASK_API int ask_wait(ask_task *task);

/* Looks for the verdict, and neither waits nor finishes the sender, even on a blocking task.
 * Returns ASK_OK, ASK_AGAIN or the task's error. */
ASK_API int ask_test(ask_task *task);

/* Receiver with defer_verdict: says that the result is stored, so that the senders may hear that
 * the task has succeeded. To cancel or close before this fails them. */
ASK_API int ask_confirm(ask_task *task);

/* Calls ask_wait(), then fills *batch with the next totals, in no particular order, and returns
 * their count, or 0 at the end. The batch is valid until the next pull. One thread at a time. */
ASK_API int64_t ask_pull(ask_task *task, ask_batch *batch);
/* Makes ask_pull() and ask_pull_rows() start again. */
ASK_API void ask_rewind(ask_task *task);

/* Wakes every waiting call with ASK_ERROR_CANCELLED. Unless this handle only sends and has
 * finished, it fails the task for the peers, who see the reason (or NULL). Does nothing once the
 * verdict is in and needs no ask_confirm(). Not for signal handlers. */
ASK_API void ask_cancel(ask_task *task, const char *reason);

/* Receiver with no windows, whose `senders` was only a bound: says how many there are. The task
 * fails if more than that have joined, or one whose rank is not below it. */
ASK_API int ask_settle_senders(ask_task *task, uint32_t senders);

/* Receiver: asks the senders to hold their data, or to go on. A pause is no failure. */
ASK_API int ask_pause(ask_task *task, bool paused);

/* Cancels the task if this handle's part is unfinished. Close its cursors first. Accepts NULL. */
ASK_API void ask_task_close(ask_task *task);

/* One line, or "" while all is well. Lives with the task. */
ASK_API const char *ask_task_error(const ask_task *task);

/* Readable while a call that returned ASK_AGAIN, or took only part of a batch, is worth repeating,
 * and once the task has failed. Otherwise it is quiet. Only poll it, and from one thread. */
ASK_API int ask_task_fd(ask_task *task);
/* Fills *info with the task's address and terms. */
ASK_API int ask_task_describe(ask_task *task, ask_task_info *info);
/* Fills *stats with this handle's counters so far. */
ASK_API int ask_task_stats(ask_task *task, ask_stats *stats);

/* The partition that owns a key. The same on every machine and in every version. */
ASK_API uint32_t ask_partition_of(const void *key, size_t key_size, uint32_t partitions);

/* A reader of its own, for threads that read one result at once. */
typedef struct ask_cursor ask_cursor;

/* Calls ask_wait(), then opens a cursor over at most `count` totals from position `first`. */
ASK_API int ask_cursor_open(ask_cursor **cursor, ask_task *task, uint64_t first, uint64_t count);
/* As ask_pull(). */
ASK_API int64_t ask_cursor_next(ask_cursor *cursor, ask_batch *batch);
/* Frees the cursor. Accepts NULL. */
ASK_API void ask_cursor_close(ask_cursor *cursor);

/* ---- Switches ----------------------------------------------------------------------------- */

/* Offers a context's backend to other processes, as `ask switch` does. One a context. */
typedef struct ask_switch ask_switch;

typedef struct ask_switch_options {
  size_t size;
  ask_context *context;          /* Default: one of its own, which no task shares. */
  const char *listen;            /* HOST:PORT, for TCP and UDP. Required. */
  const char *const *interfaces; /* ASK_INTERFACE: for backends that sit on the path. */
  size_t interface_count;
  uint32_t cells;       /* An array and copy, for all leases together. Default: the backend's. */
  uint32_t lease_cells; /* The most that one lease gets. Default: 65,536. */
  const char *parent;   /* HOST:PORT of the switch to which this one passes what it has merged. */
  uint32_t threads;     /* Default: one for each core, but only one for groups. */
  uint32_t reserved;
  /* Bytes for merging records, which tasks share equally. Default: 1 GiB, or a quarter of the
   * host's memory if that is less. */
  uint64_t memory_limit;
} ask_switch_options;

#define ASK_STATUS_SLOTS 16

typedef struct ask_switch_info {
  size_t size;
  const char *address; /* With the real port. These strings live with the switch. */
  const char *backend;
  uint64_t cells;
  uint64_t cells_leased;
  uint64_t leases;
  uint64_t channels;
  uint64_t leases_granted; /* These four count since it opened. */
  uint64_t leases_refused;
  uint64_t tuples_sent; /* Summed over the tasks, as in ask_tenant_info. */
  uint64_t tuples_arrived;
  uint64_t groups; /* That meet here, or pass through this leaf. */
  bool retiring;
  uint8_t reserved[7];
  /* Since it opened, at [-status]: tasks that failed, or were lost, while they held a lease. */
  uint64_t tasks_failed[ASK_STATUS_SLOTS];
} ask_switch_info;

/* Sets *sw even on failure, so that ask_switch_error() can explain; close it either way. */
ASK_API int ask_switch_open(ask_switch **sw, const ask_switch_options *options);
/* Its tasks go on without it, and so do its groups if their hosts can. Accepts NULL. */
ASK_API void ask_switch_close(ask_switch *sw);
/* One line, or "" while all is well. Lives with the switch. */
ASK_API const char *ask_switch_error(const ask_switch *sw);
/* Fills *info with the switch's address and counters. */
ASK_API int ask_switch_describe(ask_switch *sw, ask_switch_info *info);

/* From now on the switch grants no lease and admits no new group. Those that have begun go on.
 * Returns ASK_AGAIN while any is left, and then ASK_OK. It never waits: repeat it, then close. */
ASK_API int ask_switch_retire(ask_switch *sw);

/* ---- Snapshots ---------------------------------------------------------------------------- */

/* What a switch and its tenants were doing at one moment. It never changes. */
typedef struct ask_snapshot ask_snapshot;

typedef struct ask_snapshot_options {
  size_t size;
  ask_context *context;
  const char *switch_address; /* ASK_SWITCH: HOST:PORT of `ask switch`; "" is the context's own. */
  uint64_t timeout_ms;        /* ASK_TIMEOUT: for the answer. A refused connection fails at once. */
} ask_snapshot_options;

/* A receiver that holds a lease, or a group that meets at the switch. A task's counters come from
 * its hosts, and are up to a second old. */
typedef struct ask_tenant_info {
  size_t size;
  const char *name;    /* A peer's bytes: escape them. These strings live with the snapshot. */
  const char *address; /* Task: where the receiver's connection comes from. */
  uint64_t id;         /* The switch never gives it to another tenant. */
  uint64_t age_ms;
  uint64_t cells;   /* Leased, an array and copy; or of a group's pool. Not how many hold a key. */
  uint64_t senders; /* These two count a group's ranks. */
  uint64_t senders_joined;
  uint64_t calls; /* Group: begun. The rest is for tasks. */
  uint64_t senders_finished;
  uint64_t partition;
  uint64_t tuples_sent;       /* Left by the combiners, and acknowledged. */
  uint64_t tuples_arrived;    /* At the receiver: forwarded, or drained. */
  uint64_t tuples_per_second; /* Of tuples_sent. */
  uint64_t swaps;
  uint64_t resends;
  double kept; /* 1 - arrived / sent so far, or 0 if less. The last drain lowers it. */
  const char *slowest_address; /* The unfinished sender with the lowest rate, or "" with none. */
  uint64_t slowest_rank;
  uint64_t slowest_tuples_per_second;
  bool is_group;
  uint8_t reserved[7];
  uint64_t window_ms;    /* Or 0. */
  uint64_t windows;      /* That the receiver has given out, or that have passed at a leaf. */
  uint64_t leaves;       /* That feed the receiver, or this switch. */
  uint64_t cells_in_use; /* That held a key at the last drain, in all arrays of one copy. */
} ask_tenant_info;

/* Asks the switch, over a control connection, and waits for all of its answer.
 * Sets *snapshot even on failure, so that ask_snapshot_error() can explain; close it either way. */
ASK_API int ask_snapshot_open(ask_snapshot **snapshot, const ask_snapshot_options *options);
/* May come after its context has closed. Accepts NULL. */
ASK_API void ask_snapshot_close(ask_snapshot *snapshot);
/* One line, or "" while all is well. Lives with the snapshot. */
ASK_API const char *ask_snapshot_error(const ask_snapshot *snapshot);
/* The address is the one that was asked. The strings live with the snapshot. */
ASK_API int ask_snapshot_describe(const ask_snapshot *snapshot, ask_switch_info *info);
/* By index from 0, oldest first. Returns 1, or 0 after the last. */
ASK_API int ask_snapshot_tenant(const ask_snapshot *snapshot, size_t index, ask_tenant_info *info);

/* ---- Limits ------------------------------------------------------------------------------- */

/* What a switch takes. The hosts do the rest, with the same result. Its cells never take windows,
 * approx_ aggregates, or a table with a minimum or a maximum. */
typedef struct ask_limits {
  size_t size;
  char backend[32];
  uint32_t operators;     /* Bit 1 << op for each ask_op. With 0, it takes no tasks. */
  uint32_t longest_key;   /* In bytes, in the default layout. A table's key has one fewer. */
  uint32_t largest_value; /* By magnitude. */
  uint32_t table_words;   /* The most sums and counts in a table. */
  uint32_t cells;         /* In each array and copy, for all leases together. */
  uint32_t smallest_lease, largest_lease;
  uint32_t leases, senders; /* At once. */
  uint32_t ranks;           /* The most in a group. With 0, it takes no groups. */
  uint16_t reductions[16];  /* Dense ones, by ask_type: bit 1 << reduction for each. */
  bool senders_share_value; /* largest_value is divided by a task's number of senders. */
  bool merges_records;      /* Under "auto", `ask switch` merges what its cells do not take. */
  bool fixed_point;         /* It takes sums and averages of floats in fixed point. */
  bool other_calls;         /* It takes sparse calls, kernels, broadcasts and allgathers too. */
  bool needs_clear_data;    /* With a key, it serves only those who name it, and in clear. */
  bool tasks_or_groups;     /* Its device serves one of the two at a time. */
  uint8_t reserved[2];
} ask_limits;

/* Says what the switch at switch_address takes, or with none, the context's backend. One that is
 * not open gives its usual figures, so it needs neither its device nor its privileges; one that
 * has no such figures is opened. Writes a one-line message, or "", to `error`, which may be NULL.
 */
ASK_API int ask_limits_describe(const ask_snapshot_options *options, ask_limits *limits,
                                char *error, size_t error_size);

/* ---- Paths -------------------------------------------------------------------------------- */

typedef struct ask_path_options {
  size_t size;
  ask_context *context;
  const char *to;             /* HOST:PORT of a receiver or an `ask switch`. Required. */
  const char *switch_address; /* ASK_SWITCH: the one to look for. Default: that receiver's own. */
  uint64_t timeout_ms;        /* ASK_TIMEOUT: for an answer. A refused connection fails at once. */
} ask_path_options;

typedef enum ask_path_switch {
  ASK_PATH_NO_SWITCH = 0, /* None is named, here or by the receiver. */
  ASK_PATH_ENDS_AT_SWITCH = 1,
  ASK_PATH_SWITCH_IS_HOP = 2, /* Senders address it, so it need not be on the path. */
  ASK_PATH_CROSSES_SWITCH = 3,
  ASK_PATH_MISSES_SWITCH = 4,
  ASK_PATH_SWITCH_UNKNOWN = 5 /* The note says why. */
} ask_path_switch;

typedef struct ask_path_info {
  size_t size;
  uint64_t round_trip_us;    /* The shortest of five, over TCP. */
  uint32_t largest_datagram; /* Bytes of UDP payload that went both ways, or 0 if none did. */
  ask_path_switch relation;
  char switch_address[272];
  char backend[32];
  char note[256];
} ask_path_info;

/* Measures the path from here to a receiver or a switch, and waits for the result, which takes 3 s
 * where UDP is blocked. Writes a one-line message, or "", to `error`, which may be NULL. */
ASK_API int ask_path_describe(const ask_path_options *options, ask_path_info *info, char *error,
                              size_t error_size);

/* ---- Conformance -------------------------------------------------------------------------- */

typedef enum ask_check_result {
  ASK_CHECK_PASSED = 0,
  ASK_CHECK_FAILED = 1,
  ASK_CHECK_SKIPPED = 2 /* The switch grants no lease for the check's operator. */
} ask_check_result;

typedef struct ask_check {
  size_t size;
  const char *name; /* These strings are valid during the callback. */
  const char
      *detail;     /* A note or "". Of a failure, a summary; lines that follow show the frames. */
  uint64_t frames; /* Sent to the switch. */
  ask_check_result result;
  uint8_t reserved[4];
} ask_check;

/* Called on the thread that called ask_conform(), with no lock held. */
typedef void ask_check_fn(void *user, const ask_check *check);

typedef struct ask_conform_options {
  size_t size;
  ask_context *context;
  const char *switch_address; /* ASK_SWITCH: HOST:PORT of `ask switch`; "" embeds one. */
  const char *layout;         /* ASK_LAYOUT: what to ask for. The checks follow what is granted. */
  uint64_t frames;            /* Of the last check, a generated mix. Default: 5,000. */
  uint64_t seed;              /* Of that mix. */
  uint64_t timeout_ms;        /* ASK_TIMEOUT: for a lease, a channel, or a silent switch. */
  ask_check_fn *on_check;     /* Hears of each check as it ends. */
  void *user;
} ask_conform_options;

/* Leases cells as a task would, and compares the switch's answer to each frame with the
 * softswitch's. Returns ASK_OK if no check failed, ASK_ERROR_CORRUPT if one did, and another error
 * if it could not run them all. Writes a one-line message, or "", to `error`, which may be NULL. */
ASK_API int ask_conform(const ask_conform_options *options, char *error, size_t error_size);

#ifdef __cplusplus
}
#endif

#endif
