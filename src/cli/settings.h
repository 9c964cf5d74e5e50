/* What the command line says. Zero or NULL means that it says nothing. */
#ifndef ASK_CLI_SETTINGS_H
#define ASK_CLI_SETTINGS_H

#include "cli/failure.h"

#include <stddef.h>
#include <stdint.h>

#define NOT_GIVEN UINT64_MAX

struct list {
  const char **items;
  size_t count;
};

struct settings {
  const struct command *command;
  struct list files;
  bool help, version;

  uint64_t op; /* An ask_op. */
  const char *task, *run, *listen;
  struct list to;
  uint64_t rank; /* Or NOT_GIVEN. */
  uint64_t senders, partition, partitions;

  uint64_t window_ms, lateness_ms;
  const char *time, *id, *state_dir;
  bool follow;

  uint64_t ranks, type, algorithm, element_size;
  uint64_t reduction; /* An ask_reduction. */
  bool fixed_point, wrap;
  const char *root, *kernel, *kernels, *parent;

  bool words, header, no_header, decimal_comma, thousands;
  uint64_t format; /* An enum format, as is output_format. */
  uint64_t delimiter, skip, decimals;
  uint64_t date_order; /* An enum date_order. */
  struct list keys, aggregates, types;
  const char *value, *encoding, *null_mark;

  uint64_t output_format;
  bool sort, escape_formulas, no_escape_formulas;
  uint64_t top; /* Or NOT_GIVEN. */
  const char *output, *stats;

  const char *switch_address, *via, *backend, *device, *layout;
  uint64_t cells, lease_cells;
  struct list interfaces;
  uint64_t grace_ms;

  const char *metrics, *metrics_cert, *metrics_key, *metrics_token_file;
  uint64_t metrics_series;

  bool once, json;
  uint64_t interval_ms;

  bool no_combine, insecure;
  uint64_t combiner_memory, replay_memory, memory_limit, threads;
  uint64_t timeout_ms, join_timeout_ms, deadline_ms;
  const char *key_file, *spill_dir;

  uint64_t bench_tuples, bench_keys, frames, seed;
};

enum {
  FOR_REDUCE = 1 << 0,
  FOR_WORDCOUNT = 1 << 1,
  FOR_SWITCH = 1 << 2,
  FOR_RECV = 1 << 3,
  FOR_SEND = 1 << 4,
  FOR_INFO = 1 << 5,
  FOR_BENCH = 1 << 6,
  FOR_KEYGEN = 1 << 7,
  FOR_CONFORM = 1 << 8,
  FOR_ALLREDUCE = 1 << 9,
  FOR_TOP = 1 << 10
};

struct command {
  const char *name;
  unsigned bit;
  size_t max_files;
  bool (*run)(const struct settings *settings, struct failure *failure);
  const char *arguments;
  const char *summary;
  const char *details;
};

/* The address from --switch or ASK_SWITCH, or NULL. */
const char *settings_switch(const struct settings *settings);
/* By --insecure or ASK_INSECURE. */
bool settings_are_insecure(const struct settings *settings);

#endif
