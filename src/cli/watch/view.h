/* A snapshot of a switch, and the forms in which the command shows it. */
#ifndef ASK_CLI_WATCH_VIEW_H
#define ASK_CLI_WATCH_VIEW_H

#include "cli/failure.h"

#include <ask/ask.h>
#include <stdio.h>

struct view {
  ask_snapshot *snapshot;
  ask_switch_info sw;
  ask_tenant_info *tenants;
  size_t count;
};

/* Replaces what the view held, which at first is zeros. Free it whether or not this succeeds. */
bool view_take(struct view *view, const ask_snapshot_options *options, struct failure *failure);
void view_free(struct view *view);

/* In the locale's encoding, with no line wider than `width`. */
void view_write_table(const struct view *view, FILE *out, int width);
/* One line. Fails only without memory. */
bool view_write_json(const struct view *view, FILE *out);
/* In Prometheus's text format. */
void view_write_metrics(const struct view *view, FILE *out);

#endif
