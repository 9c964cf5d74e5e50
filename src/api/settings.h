/* From a caller's options, the environment and the defaults to checked settings. */
#ifndef ASK_API_SETTINGS_H
#define ASK_API_SETTINGS_H

#include "core/agg/key_load.h"
#include "core/task/receive/receiver.h"
#include "io/loop.h"

#define DEFAULT_TIMEOUT (30 * SECOND)

/* Reads a struct that begins with its size, from an older or newer header too. NULL is all zero. */
int sized_read(void *known, size_t known_size, const void *given, const char *type,
               struct failure *failure);
int check_unset(const void *bytes, size_t size, const char *type, struct failure *failure);
/* sized_read() for a struct with reserved bytes, which a later version may give a meaning. */
#define OPTIONS_READ(known, given, type, failure)                                                  \
  (sized_read(known, sizeof(type), given, #type, failure) ||                                       \
   check_unset(&(known)->reserved, sizeof(known)->reserved, #type, failure))
/* Fills as much as the caller's struct has. Returns false if its size is not set. */
bool sized_write(void *given, const void *known, size_t known_size);

/* The option, else the variable, else NULL. An empty variable counts as unset. */
const char *setting(const char *option, const char *variable);
void check_range(const char *what, uint64_t value, uint64_t end, struct failure *failure);
void copy_name(char out[NAME_SIZE], const char *name, const char *what, struct failure *failure);
uint64_t time_of(uint64_t milliseconds);
/* Whether the option is set, or the variable is 1. */
bool read_flag(bool option, const char *variable, struct failure *failure);
/* The option, else ASK_TIMEOUT, else the default. */
uint64_t read_timeout(uint64_t option_ms, struct failure *failure);

struct name_list {
  const char **names; /* One block with their text. The owner frees it. */
  size_t count;
};

/* The names in ASK_INTERFACE. */
int interfaces_read(struct name_list *list, struct failure *failure);

struct context_settings {
  const char *backend; /* NULL for auto. */
  const char *device, *kernels;
  const struct key_loader *loader;
  ask_log_level log_level;
  struct secret secret;
  bool insecure;
};

int context_settings_read(struct context_settings *settings, const ask_context_options *options,
                          struct failure *failure);

struct task_settings {
  bool sends, receives;
  struct receiver_config receiver; /* Its `party` serves the sender too. */
  struct endpoint listen, via;
  struct endpoint *receivers; /* One for each partition, or NULL. The caller frees it. */
  struct query *query;        /* Of a table, or NULL. The caller frees it. */
  uint32_t rank;
  size_t combiner_memory, replay_memory;
  bool combines_all; /* Its own sender is the only one, with a combiner larger than a lease. */
};

/* Resolves the name to listen on, so it may wait. */
int task_settings_read(struct task_settings *settings, const ask_task_options *options,
                       bool has_switch, struct failure *failure);
int snapshot_settings_read(struct endpoint *controller, uint64_t *timeout,
                           const ask_snapshot_options *options, struct failure *failure);
int check_cells(uint64_t cells, const char *what, struct failure *failure);

#endif
