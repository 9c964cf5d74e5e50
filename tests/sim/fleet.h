/* The programs of a stream, or of a batch task whose senders have ids, with the supervisors that
 * start them again. They do with the core what src/api and the command do. */
#ifndef ASK_SIM_FLEET_H
#define ASK_SIM_FLEET_H

#include "core/task/receive/receiver.h"
#include "core/task/send/lane.h"
#include "core/task/send/sender.h"
#include "core/task/send/watermark.h"
#include "sim/faults.h"

enum { MOST_SHIPPERS = 6, MOST_RECORDS = 300 };
/* Each record is a bit of a key's sum, so a row tells exactly which records it has. */
enum { RECORDS_A_KEY = 60 };

#define SIM_EPOCH INT64_C(1800000000000)

struct log_record {
  uint64_t appears_at;
  int64_t time;
  bool is_orderly; /* It is less out of order than the lateness allows. */
  bool is_in_file;

  uint64_t expected_since; /* When a process that answers for it had joined, or NEVER. */
  bool may_be_lost, is_written;
  size_t written_in; /* The output had this many windows before. */
};

/* A host's log. */
struct input_log {
  char id[8]; /* Without one it is a pipe, so a killed sender loses what it had read. */
  size_t count;
  struct log_record records[MOST_RECORDS];
  size_t read; /* Of a pipe. */
  bool is_sent;
};

struct shipper {
  struct fleet *fleet;
  struct host *host;
  struct input_log *log;
  int64_t skew;
  struct endpoint via;
  size_t log_limit, records_a_step;
  uint64_t starts_at, stops_at, ends_at; /* It is stopped once, unless the second is 0. */
  bool is_twin;                          /* It has another's id, and is not started again. */

  struct program program;
  struct sender *sender;
  struct lane *lane;
  struct combiner_budget budget;
  struct watermark watermark;
  bool has_joined, is_stopping;
  size_t first, next;
  uint64_t steps_at;
};

struct sim_vault {
  struct vault vault;
  struct fleet *fleet;
  uint8_t *bytes;
  size_t size, durable_size;
};

struct fleet {
  struct world world;
  struct task_identity task;
  uint32_t senders; /* Or 0. */
  size_t log_count, shipper_count;
  struct input_log logs[MOST_SHIPPERS];
  struct shipper shippers[MOST_SHIPPERS + 1];
  struct host *hub;
  struct lease_request lease;
  uint32_t shards;
  uint64_t longest_write;
  bool is_calm; /* Nothing goes wrong, so each window must be complete and in time. */

  struct program program;
  struct receiver *receiver;
  struct sim_vault vault;
  uint64_t written_at, stops_at;
  bool may_be_corrupt, has_lost_state, has_unnamed_loss, has_had_reset;
  bool is_last_stop, has_ended_run, is_over;
  /* The windows of the cut that the last receiver died in. */
  size_t doubted_count;
  int64_t doubted[MOST_SHIPPERS * MOST_RECORDS];
  size_t complete_count;
  int64_t complete[MOST_SHIPPERS * MOST_RECORDS];
  bool has_window_file;
  size_t windows_written, complete_in[MOST_SHIPPERS * MOST_RECORDS];
  uint64_t rows;
  struct failure broken;
};

static inline int64_t fleet_clock(const struct fleet *fleet) {
  return SIM_EPOCH + (int64_t)(fleet->world.now / MILLISECOND);
}

/* These start the program unless it runs, or has no more to do. Its host may be down. */
void shipper_start(void *shipper);
void collector_start(void *fleet);
/* Only the marks can be lost. */
void collector_lose_power(struct fleet *self);

/* Draws a fleet and its faults, and runs it. Returns what broke the promise, if anything did. */
struct failure fleets_run_seed(uint64_t seed, bool verbose, struct tally *tally);

#endif
