#include "cli/commands/gauges.h"

#include "cli/escape.h"
#include "cli/output/order.h"
#include "cli/watch/metrics.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

enum { LONGEST_NAME = 100 };

struct gauges {
  struct line_style style;
  char names[MAX_RESULT_COLUMNS][LONGEST_NAME + 32];
  ask_window window;
  uint64_t series_left_out;
  struct sort_room room;
  struct sorter *rows; /* Each is its labels, then its values, with a zero byte after each. */
};

static bool is_taken(const struct gauges *self, size_t first, size_t index) {
  for (size_t i = first; i < index; i++)
    if (strcmp(self->names[i], self->names[index]) == 0)
      return true;
  return false;
}

/* A label cannot begin with a digit, and Prometheus keeps those that begin with __ for itself. */
static void name_column(struct gauges *self, size_t index) {
  struct result_cell given = self->style.names[index];
  char plain[LONGEST_NAME + 1] = "";
  for (size_t i = 0; i < MIN(given.size, LONGEST_NAME); i++)
    plain[i] = isalnum(given.bytes[i]) ? (char)given.bytes[i] : '_';
  bool is_key = index < self->style.key_count;
  bool needs_prefix =
      is_key && (!*plain || isdigit((unsigned char)*plain) || strncmp(plain, "__", 2) == 0);
  char *name = self->names[index], *end = stpcpy(stpcpy(name, needs_prefix ? "key_" : ""), plain);
  for (unsigned copy = 2; is_taken(self, is_key ? 0 : self->style.key_count, index); copy++)
    snprintf(end, 16, "%s%u", end > name && end[-1] == '_' ? "" : "_", copy);
}

/* An empty label is none at all, so a null needs a spelling of its own. */
static char *write_label_value(char *out, struct result_cell cell) {
  if (!cell.bytes)
    return stpcpy(out, "\\\\N");
  if (cell.size == 2 && memcmp(cell.bytes, "\\N", 2) == 0)
    return stpcpy(out, "\\\\x5cN");
  /* Further on in the line's room, where the output does not catch up with it. */
  char *at = out + 8 * (size_t)cell.size;
  for (const char *end = escape_unfit(at, ESCAPES_OF_LABEL, cell.bytes, cell.size); at < end;
       at++) {
    if (*at == '\\' || *at == '"' || *at == '\n')
      *out++ = '\\';
    *out++ = *at == '\n' ? 'n' : *at;
  }
  return out;
}

/* Writes nothing for a null, a date or text. One number past a double would fail the whole scrape.
 */
static char *write_value(char *out, struct result_cell cell) {
  if (!cell.bytes || !cell.is_literal)
    return out;
  if (*cell.bytes == 't' || *cell.bytes == 'f')
    return stpcpy(out, *cell.bytes == 't' ? "1" : "0");
  char *end = mempcpy(out, cell.bytes, cell.size);
  *end = '\0';
  return isinf(strtod(out, NULL)) ? stpcpy(out, *cell.bytes == '-' ? "-Inf" : "+Inf") : end;
}

static char *write_row(char *out, const struct line_style *style, const struct result_cell *cells) {
  const struct gauges *self = CONTAINER_OF(style, struct gauges, style);
  for (size_t i = 0; i < style->key_count; i++) {
    out = stpcpy(stpcpy(stpcpy(out, i ? "," : "{"), self->names[i]), "=\"");
    out = stpcpy(write_label_value(out, cells[i]), i + 1 < style->key_count ? "\"" : "\"}");
  }
  *out++ = '\0';
  for (size_t i = style->key_count; i < style->column_count; i++) {
    out = write_value(out, cells[i]);
    *out++ = '\0';
  }
  return out;
}

struct gauges *gauges_new(const ask_window *window, const struct result *result,
                          const struct line_style *style, uint64_t most_series,
                          struct failure *failure) {
  struct gauges *self = malloc(sizeof *self);
  if (!self) {
    failure_set(failure, "out of memory for the metrics");
    return NULL;
  }
  *self =
      (struct gauges){*style, .window = *window, .room = {UINT64_MAX, .threads = result->threads}};
  self->style.write = write_row;
  for (size_t i = 0; i < style->column_count; i++)
    name_column(self, i);
  uint64_t aggregates = MAX(style->column_count - style->key_count, 1), formulas = 0;
  uint64_t rows = MIN(most_series / aggregates, result->count);
  self->series_left_out = (result->count - rows) * aggregates;
  struct order order = {.by_key = true, .top = rows < result->count ? rows : UINT64_MAX};
  if ((self->rows = order_result(result, &self->style, order, &self->room, &formulas, failure)))
    return self;
  free(self);
  return NULL;
}

void gauges_free(struct gauges *self) {
  if (self)
    sorter_free(self->rows);
  free(self);
}

struct family {
  FILE *out;
  size_t aggregate;
  char name[LONGEST_NAME + 64];
};

static bool write_sample(void *user, const struct item *row, struct failure *failure) {
  (void)failure;
  const struct family *family = user;
  const char *labels = (const char *)row->key + row->key_size, *value = labels;
  for (size_t i = 0; i <= family->aggregate; i++)
    value += strlen(value) + 1;
  if (*value)
    fprintf(family->out, "%s%s %s\n", family->name, labels, value);
  return true;
}

static void write_gauge(FILE *out, const char *name, double value, const char *help) {
  metrics_describe(out, name, help, false);
  fprintf(out, "%s %.15g\n", name, value);
}

void gauges_write(const struct gauges *self, FILE *out) {
  const ask_window *window = &self->window;
  write_gauge(out, "ask_window_start_timestamp_seconds", (double)window->start_ms / 1000,
              "When the window that is served began.");
  write_gauge(out, "ask_window_length_seconds", (double)(window->end_ms - window->start_ms) / 1000,
              "Its length.");
  write_gauge(out, "ask_window_complete", window->is_complete,
              "1 if it lacks no sender's records.");
  write_gauge(out, "ask_window_series_left_out", (double)self->series_left_out,
              "Its series past --metrics-series.");
  for (size_t i = self->style.key_count; i < self->style.column_count; i++) {
    /* The suffix keeps a name clear of ours, and of those such as _count that mean other types. */
    struct family family = {out, i - self->style.key_count, ""};
    snprintf(family.name, sizeof family.name, "ask_%s_per_window", self->names[i]);
    metrics_describe(out, family.name, "An aggregate of the last window.", false);
    struct failure never; /* The rows are in memory. */
    sorter_visit(self->rows, write_sample, &family, &never);
  }
}
