/* Serves /metrics and /healthz over HTTP, on a thread of its own, and decides who may read. */
#ifndef ASK_CLI_WATCH_METRICS_H
#define ASK_CLI_WATCH_METRICS_H

#include "cli/settings.h"

#include <sodium.h>
#include <stdio.h>

struct metrics {
  const struct settings *settings;
  bool has_secret;
  bool shows_data;                      /* Keys and totals, besides counters. */
  bool (*write)(void *user, FILE *out); /* The page, or why there is none. */
  const char *(*ailment)(void *user);   /* NULL while all is well. Anybody may read it. */
  void *user;

  struct MHD_Daemon *daemon;
  char address[96]; /* With the real port. */
  char *certificate, *key;
  uint8_t token_hash[crypto_generichash_BYTES];
};

/* Needs the fields above the blank line. Does nothing without --metrics. */
bool metrics_start(struct metrics *metrics, struct failure *failure);
/* Accepts one that never started. */
void metrics_stop(struct metrics *metrics);

/* The lines that come before a metric's samples. */
void metrics_describe(FILE *out, const char *name, const char *help, bool is_counter);

#endif
