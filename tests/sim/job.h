/* The programs of one task: they do with the core what src/api does for a real caller. */
#ifndef ASK_SIM_JOB_H
#define ASK_SIM_JOB_H

#include "core/task/receive/receiver.h"
#include "core/task/send/lane.h"
#include "core/task/send/sender.h"
#include "sim/outages.h"
#include "support/stores.h"

#define WRITE_ERROR "the simulated disk is full"

enum { MOST_PARTITIONS = 3, MOST_LANES = 2, MOST_COLUMNS = 3 };

/* The data has one value for each key, from which every column follows. */
static inline int64_t value_in_column(int64_t value, size_t column) {
  return column ? value / (1 + (int64_t)column) - (int64_t)column : value;
}

struct participant {
  struct program program;
  struct job *job;
  struct host *host;
  uint64_t starts_at, cancels_at, ended_at;
  enum fate fate;
  struct failure failure;
};

struct job_sender {
  struct participant as;
  uint32_t rank;
  const struct tuples *data;
  uint64_t pause_between_pushes;
  bool awaits_verdict;
  size_t lane_count;
  struct combiner_budget budget;
  size_t log_limit;
  struct endpoint via;
  bool is_stray; /* Of another job with the same name, and other decimals. */
  /* Its host, which has no other program, is killed or loses power at this stage, unless 0. */
  enum sender_stage dies_at;
  /* Each may be NULL. One strikes while a leaf holds its blocks, and one once it is given up. */
  struct outage *outage_when_feeding, *outage_when_dead;
  /* What a supervisor starts unless it succeeds: the same rank and data. */
  struct job_sender *restart;
  bool is_restart;

  bool counts[MOST_PARTITIONS]; /* It was welcomed, and not as a repeat. */
  bool died_finishing;
  uint64_t input_digest;
  size_t pushed, backlog, lanes_flushed;
  uint64_t first_push_at, next_push_at;
  struct sender *sender;
  struct lane *lanes[MOST_LANES];
};

struct job_receiver {
  struct participant as;
  struct lease_request lease;
  uint32_t shards;
  size_t round_limit, queue_limit;
  uint64_t pauses_at, resumes_at;
  uint64_t writes_for; /* Unless 0, the verdict waits while it stores the result. */
  bool write_fails, spills;

  uint64_t whole_at;
  struct receiver *receiver;
  struct tuples results[MOST_COLUMNS];
  ask_stats stats;
};

struct job {
  struct task_identity task;
  uint32_t ranks;
  bool leaves_count_out; /* Its receivers take the default, which is one rank. */
  bool names_backend;
  size_t sender_count; /* More than `ranks` with a surplus, a twin, a stray or restarts. */
  struct job_sender *senders;
  struct job_receiver receivers[MOST_PARTITIONS];

  uint64_t progress_at; /* When data was last acknowledged, or a sender started again. */
};

/* Takes the fields above each struct's blank line, and the participants' hosts and times. */
void job_start(struct job *job);
/* After the world. */
void job_free(struct job *job);

#endif
