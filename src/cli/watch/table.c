/* A view for people. Where the width is short, names are cut and columns go, from the right. */
#include "cli/watch/view.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <wchar.h>
#include <wctype.h>

enum { GAP = 2, SHORTEST_NAME = 12, ESCAPE_WIDTH = 4, MOST_COLUMNS = 16, CELL_SIZE = 64 };

/* Characters of no width can reorder a line, so only combining marks pass. */
static int width_of(wchar_t character) {
  int width = iswprint((wint_t)character) ? wcwidth(character) : -1;
  return width == 0 && !iswctype((wint_t)character, wctype("combining")) ? -1 : width;
}

/* Writes as much of the text as fits, with what the locale cannot print as \xNN. Returns how many
 * columns that takes. Without `out`, it only measures. */
static int write_fitted(FILE *out, const char *text, int width) {
  int used = 0;
  for (size_t left = strlen(text), size; left; text += size, left -= size) {
    wchar_t character;
    size = mbrtowc(&character, text, left, &(mbstate_t){0});
    int needed = size <= left ? width_of(character) : -1;
    bool is_escaped = needed < 0 || (needed == 0 && used == 0);
    if (is_escaped) {
      size = 1;
      needed = ESCAPE_WIDTH;
    }
    if (needed > width - used)
      break;
    used += needed;
    if (out && is_escaped)
      fprintf(out, "\\x%02x", (unsigned char)*text);
    else if (out)
      fwrite(text, 1, size, out);
  }
  return used;
}

struct row {
  const char *name;
  int count;
  char cells[MOST_COLUMNS][CELL_SIZE];
};

#define ADD(row, ...) snprintf((row)->cells[(row)->count++], CELL_SIZE, __VA_ARGS__)

static void add_amount(struct row *row, uint64_t count) {
  double scaled = (double)count / 1000;
  const char *unit = "kMGTPE";
  for (; scaled >= 999.95; unit++)
    scaled /= 1000;
  if (count < 100000)
    ADD(row, "%" PRIu64, count);
  else
    ADD(row, "%.1f%c", scaled, *unit);
}

static void add_amount_if(struct row *row, bool is_known, uint64_t count) {
  if (is_known)
    add_amount(row, count);
  else
    ADD(row, "-");
}

/* The port is one that the system picked. */
static void add_host(struct row *row, const char *address) {
  const char *port = strrchr(address, ':');
  ADD(row, "%.*s", port ? (int)(port - address) : CELL_SIZE - 1, address);
}

static const struct row task_heading = {"TASK",
                                        15,
                                        {"TUPLES/S", "KEPT", "CELLS", "SWAPS", "RESENDS", "SLOWEST",
                                         "ITS RATE", "DONE", "WINDOW", "PASSED", "LEAVES", "IN USE",
                                         "ITS HOST", "PARTITION", "RECEIVER"}};

static struct row row_of_task(const ask_tenant_info *task) {
  struct row row = {.name = task->name};
  add_amount(&row, task->tuples_per_second);
  if (task->tuples_sent)
    ADD(&row, "%.1f%%", 100 * task->kept);
  else
    ADD(&row, "-");
  add_amount(&row, task->cells);
  add_amount(&row, task->swaps);
  add_amount(&row, task->resends);
  if (*task->slowest_address) {
    ADD(&row, "rank %" PRIu64, task->slowest_rank);
    add_amount(&row, task->slowest_tuples_per_second);
  } else {
    ADD(&row, "-");
    ADD(&row, "-");
  }
  if (task->window_ms)
    ADD(&row, "-");
  else
    ADD(&row, "%" PRIu64 "/%" PRIu64, task->senders_finished, task->senders);
  if (task->window_ms)
    ADD(&row, "%.10gs", (double)task->window_ms / 1000);
  else
    ADD(&row, "-");
  add_amount_if(&row, task->window_ms, task->windows);
  add_amount(&row, task->leaves);
  add_amount_if(&row, task->cells && task->swaps, task->cells_in_use);
  add_host(&row, *task->slowest_address ? task->slowest_address : "-");
  ADD(&row, "%" PRIu64, task->partition);
  add_host(&row, task->address);
  return row;
}

static const struct row group_heading = {"GROUP", 3, {"JOINED", "CALLS", "CELLS"}};

static struct row row_of_group(const ask_tenant_info *group) {
  struct row row = {.name = group->name};
  ADD(&row, "%" PRIu64 "/%" PRIu64, group->senders_joined, group->senders);
  add_amount(&row, group->calls);
  add_amount(&row, group->cells);
  return row;
}

static struct row row_of(const ask_tenant_info *tenant) {
  return tenant->is_group ? row_of_group(tenant) : row_of_task(tenant);
}

struct widths {
  int name, count, cells[MOST_COLUMNS];
};

static void widen(struct widths *widths, const struct row *row) {
  int name = write_fitted(NULL, row->name, INT_MAX);
  widths->name = MAX(widths->name, name);
  for (int i = 0; i < row->count; i++)
    widths->cells[i] = MAX(widths->cells[i], (int)strlen(row->cells[i]));
}

static void fit(struct widths *widths, int columns, int width) {
  int shortest = MIN(widths->name, MAX(SHORTEST_NAME, width / 4));
  while (widths->count < columns && width - GAP - widths->cells[widths->count] >= shortest)
    width -= GAP + widths->cells[widths->count++];
  widths->name = MIN(widths->name, width);
}

static void write_row(FILE *out, const struct row *row, const struct widths *widths) {
  bool is_cut = write_fitted(NULL, row->name, INT_MAX) > widths->name;
  int used = write_fitted(out, row->name, widths->name - is_cut);
  fprintf(out, "%-*s", widths->name - used, is_cut ? "~" : "");
  for (int i = 0; i < widths->count; i++)
    fprintf(out, "%*s", GAP + widths->cells[i], row->cells[i]);
  fputc('\n', out);
}

static void write_tenants(const struct view *view, FILE *out, int width, bool of_groups) {
  const struct row *heading = of_groups ? &group_heading : &task_heading;
  const ask_tenant_info *end = view->tenants + view->count;
  struct widths widths = {0};
  bool has_rows = false;
  widen(&widths, heading);
  for (const ask_tenant_info *each = view->tenants; each < end; each++) {
    if (each->is_group == of_groups) {
      struct row row = row_of(each);
      widen(&widths, &row);
      has_rows = true;
    }
  }
  if (of_groups && !has_rows)
    return;
  fit(&widths, heading->count, width);
  fputc('\n', out);
  write_row(out, heading, &widths);
  for (const ask_tenant_info *each = view->tenants; each < end; each++) {
    if (each->is_group == of_groups) {
      struct row row = row_of(each);
      write_row(out, &row, &widths);
    }
  }
}

void view_write_table(const struct view *view, FILE *out, int width) {
  const ask_switch_info *sw = &view->sw;
  char line[512];
  snprintf(line, sizeof line, "%s%s at %s", sw->retiring ? "SHUTTING DOWN: " : "", sw->backend,
           sw->address);
  write_fitted(out, line, width);
  snprintf(line, sizeof line,
           "leases: %" PRIu64 " (%" PRIu64 " refused), groups: %" PRIu64 ", cells leased: %" PRIu64
           " of %" PRIu64,
           sw->leases, sw->leases_refused, sw->groups, sw->cells_leased, sw->cells);
  /* Part of a number would pass for a smaller one. */
  while ((int)strlen(line) > width) {
    char *comma = strrchr(line, ',');
    *(comma ? comma : line) = '\0';
  }
  fprintf(out, "\n%s\n", line);
  write_tenants(view, out, width, false);
  write_tenants(view, out, width, true);
}
