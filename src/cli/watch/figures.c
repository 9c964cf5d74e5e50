/* A view for programs. One list of figures serves JSON and Prometheus, so their names agree. */
#include "cli/watch/metrics.h"
#include "cli/watch/view.h"
#include "core/base/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum kind { GAUGE, COUNTER, FLAG, SHARE, MILLISECONDS };

struct figure {
  const char *name;
  size_t offset;
  enum kind kind;
  const char *help;
  bool (*is_known)(const ask_tenant_info *tenant); /* NULL: always. */
};

static bool has_sent(const ask_tenant_info *task) {
  return task->tuples_sent;
}

static bool has_sender(const ask_tenant_info *task) {
  return *task->slowest_address;
}

static bool has_windows(const ask_tenant_info *task) {
  return task->window_ms;
}

static bool has_drained(const ask_tenant_info *task) {
  return task->cells && task->swaps;
}

#define OF_SWITCH(field) #field, offsetof(ask_switch_info, field)
#define NAMED(name, field) name, offsetof(ask_tenant_info, field)
#define OF_TENANT(field) NAMED(#field, field)

static const struct figure of_switch[] = {
    {OF_SWITCH(cells), GAUGE, "Cells in each array and copy.", NULL},
    {OF_SWITCH(cells_leased), GAUGE, "Cells that tasks hold.", NULL},
    {OF_SWITCH(leases), GAUGE, "Receivers that hold a lease.", NULL},
    {OF_SWITCH(channels), GAUGE, "Senders that hold a channel.", NULL},
    {OF_SWITCH(groups), GAUGE, "Groups that meet here or pass through.", NULL},
    {OF_SWITCH(retiring), FLAG, "1 once the switch takes no new work.", NULL},
    {OF_SWITCH(leases_granted), COUNTER, "Leases granted.", NULL},
    {OF_SWITCH(leases_refused), COUNTER, "Tasks that had to run without the switch.", NULL},
    {OF_SWITCH(tuples_sent), COUNTER, "Tuples acknowledged, of all leases so far.", NULL},
    {OF_SWITCH(tuples_arrived), COUNTER, "Tuples and cells that reached their receivers.", NULL},
    {0},
};

static const struct figure of_task[] = {
    {NAMED("age_seconds", age_ms), MILLISECONDS, "Time since the lease began.", NULL},
    {OF_TENANT(cells), GAUGE, "Cells leased in each array and copy.", NULL},
    {OF_TENANT(senders), GAUGE, "Senders expected.", NULL},
    {OF_TENANT(senders_joined), GAUGE, "Senders that have come.", NULL},
    {OF_TENANT(senders_finished), GAUGE, "Senders that have ended their streams.", NULL},
    {OF_TENANT(tuples_sent), COUNTER, "Tuples left by the combiners, and acknowledged.", NULL},
    {OF_TENANT(tuples_arrived), COUNTER, "Tuples and cells that reached the receiver.", NULL},
    {OF_TENANT(tuples_per_second), GAUGE, "Tuples acknowledged a second.", NULL},
    {OF_TENANT(kept), SHARE, "Share kept from the receiver, before the last drain.", has_sent},
    {OF_TENANT(swaps), COUNTER, "Swaps of the two copies.", NULL},
    {OF_TENANT(resends), COUNTER, "Rows sent again.", NULL},
    {OF_TENANT(slowest_rank), GAUGE, "The unfinished sender with the lowest rate.", has_sender},
    {OF_TENANT(slowest_tuples_per_second), GAUGE, "That sender's tuples a second.", has_sender},
    {NAMED("window_seconds", window_ms), MILLISECONDS, "Length of a window.", has_windows},
    {OF_TENANT(windows), COUNTER, "Windows that have passed.", has_windows},
    {OF_TENANT(leaves), GAUGE, "Leaves that feed it.", NULL},
    {OF_TENANT(cells_in_use), GAUGE, "Cells of all arrays that held a key at the last drain.",
     has_drained},
    {0},
};

static const struct figure of_group[] = {
    {NAMED("age_seconds", age_ms), MILLISECONDS, "Time since the first rank came.", NULL},
    {OF_TENANT(cells), GAUGE, "Cells of the group's pool.", NULL},
    {NAMED("ranks", senders), GAUGE, "Ranks expected.", NULL},
    {NAMED("ranks_joined", senders_joined), GAUGE, "Ranks that have come.", NULL},
    {OF_TENANT(calls), COUNTER, "Calls begun.", NULL},
    {0},
};

static bool is_known(const struct figure *figure, const void *subject) {
  return !figure->is_known || figure->is_known(subject);
}

static double value_of(const struct figure *figure, const void *subject) {
  const void *field = (const char *)subject + figure->offset;
  if (figure->kind == FLAG)
    return *(const bool *)field;
  if (figure->kind == SHARE)
    return *(const double *)field;
  return (double)*(const uint64_t *)field / (figure->kind == MILLISECONDS ? 1000 : 1);
}

struct name {
  char text[4 * ASK_MAX_NAME_SIZE + 16];
};

/* Both formats need valid UTF-8. */
static struct name as_text(const char *bytes) {
  struct name name;
  text_escape(name.text, sizeof name.text, bytes, strlen(bytes));
  return name;
}

static json_t *json_of(const struct figure *figure, const void *subject) {
  if (!is_known(figure, subject))
    return json_null();
  if (figure->kind == FLAG)
    return json_boolean(value_of(figure, subject) > 0);
  if (figure->kind == SHARE || figure->kind == MILLISECONDS)
    return json_real(value_of(figure, subject));
  return json_integer(*(const json_int_t *)((const char *)subject + figure->offset));
}

/* Takes over the object. Either may be NULL, for want of memory. */
static json_t *with_figures(json_t *object, const struct figure *figure, const void *subject) {
  for (; figure->name; figure++) {
    if (json_object_set_new(object, figure->name, json_of(figure, subject))) {
      json_decref(object);
      return NULL;
    }
  }
  return object;
}

static json_t *json_of_tenant(const ask_tenant_info *tenant) {
  struct name name = as_text(tenant->name);
  json_int_t id = (json_int_t)tenant->id;
  if (tenant->is_group)
    return with_figures(json_pack("{s:s, s:I}", "name", name.text, "id", id), of_group, tenant);
  return with_figures(json_pack("{s:s, s:I, s:I, s:s, s:s?}", "name", name.text, "id", id,
                                "partition", (json_int_t)tenant->partition, "address",
                                tenant->address, "slowest_address",
                                has_sender(tenant) ? tenant->slowest_address : NULL),
                      of_task, tenant);
}

static json_t *json_of_failures(const ask_switch_info *sw) {
  json_t *object = json_object();
  int errors = 0;
  for (int status = ASK_ERROR_USAGE; status >= ASK_ERROR_CANCELLED; status--)
    errors |= json_object_set_new(object, ask_status_name(status),
                                  json_integer((json_int_t)sw->tasks_failed[-status]));
  if (errors)
    json_decref(object);
  return errors ? NULL : object;
}

bool view_write_json(const struct view *view, FILE *out) {
  json_t *sw =
      json_pack("{s:s, s:s, s:o}", "address", as_text(view->sw.address).text, "backend",
                as_text(view->sw.backend).text, "tasks_failed", json_of_failures(&view->sw));
  json_t *all = json_pack("{s:o, s:[], s:[]}", "switch", with_figures(sw, of_switch, &view->sw),
                          "tasks", "groups");
  int errors = !all;
  for (const ask_tenant_info *each = view->tenants; each < view->tenants + view->count; each++)
    errors |= json_array_append_new(json_object_get(all, each->is_group ? "groups" : "tasks"),
                                    json_of_tenant(each));
  char *text = errors ? NULL : json_dumps(all, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
  json_decref(all);
  if (!text)
    return false;
  fprintf(out, "%s\n", text);
  free(text);
  return true;
}

static void write_label(FILE *out, const char *label, const char *value) {
  struct name name = as_text(value);
  fprintf(out, "%s=\"", label);
  for (const char *at = name.text; *at; at++)
    fprintf(out, *at == '\\' || *at == '"' ? "\\%c" : "%c", *at);
  fputc('"', out);
}

static struct name begin_metric(FILE *out, const char *subject, const struct figure *figure) {
  struct name name;
  snprintf(name.text, sizeof name.text, "ask_%s_%s%s", subject, figure->name,
           figure->kind == COUNTER ? "_total"
           : figure->kind == SHARE ? "_ratio"
                                   : "");
  metrics_describe(out, name.text, figure->help, figure->kind == COUNTER);
  return name;
}

/* The id keeps apart the tenants that share a name. */
static void write_tenants(const struct view *view, FILE *out, bool of_groups) {
  const char *subject = of_groups ? "group" : "task";
  for (const struct figure *figure = of_groups ? of_group : of_task; figure->name; figure++) {
    struct name metric = begin_metric(out, subject, figure);
    for (const ask_tenant_info *each = view->tenants; each < view->tenants + view->count; each++) {
      if (each->is_group != of_groups || !is_known(figure, each))
        continue;
      fprintf(out, "%s{", metric.text);
      write_label(out, subject, each->name);
      if (!of_groups)
        fprintf(out, ",partition=\"%" PRIu64 "\"", each->partition);
      fprintf(out, ",id=\"%" PRIu64 "\"} %.15g\n", each->id, value_of(figure, each));
    }
  }
}

void view_write_metrics(const struct view *view, FILE *out) {
  static const struct figure info = {.name = "info", .help = "What the switch runs."};
  struct name metric = begin_metric(out, "switch", &info);
  fprintf(out, "%s{version=\"%s\",", metric.text, ask_version());
  write_label(out, "backend", view->sw.backend);
  fputs("} 1\n", out);
  for (const struct figure *figure = of_switch; figure->name; figure++) {
    metric = begin_metric(out, "switch", figure);
    fprintf(out, "%s %.15g\n", metric.text, value_of(figure, &view->sw));
  }
  static const struct figure failed = {
      "tasks_failed", .kind = COUNTER,
      .help = "Tasks that failed, or were lost, while they held a lease."};
  metric = begin_metric(out, "switch", &failed);
  for (int status = ASK_ERROR_USAGE; status >= ASK_ERROR_CANCELLED; status--)
    fprintf(out, "%s{cause=\"%s\"} %" PRIu64 "\n", metric.text, ask_status_name(status),
            view->sw.tasks_failed[-status]);
  write_tenants(view, out, false);
  write_tenants(view, out, true);
}
