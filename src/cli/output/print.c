#include "cli/output/print.h"

#include "core/base/base.h"

#include <pthread.h>
#include <stdlib.h>

/* A block is written early once it reaches FLUSH_SIZE, which only long keys cause. */
enum { FLUSH_SIZE = 1 << 20, MAX_PRINTING_THREADS = 16 };

struct printer {
  struct destination *destination;
  const struct result *result;
  const struct line_style *style;
  pthread_mutex_t lock;
  pthread_cond_t turn_changed;
  uint64_t turn; /* The block that may be written. */
  bool failed;
  _Atomic uint64_t formulas;
};

struct page {
  struct printer *printer;
  uint64_t block;
  char *start, *end;
  struct failure *failure;
  uint64_t formulas;
};

static bool check_row(void *user, const struct result_cell *cells) {
  struct page *page = user;
  const struct line_style *style = page->printer->style;
  for (size_t i = 0; i < style->column_count; i++)
    if (!line_check_cell(style, cells[i], page->failure))
      return false;
  return true;
}

static bool check_block(void *shared, uint64_t block, void *scratch, struct failure *failure) {
  (void)scratch;
  struct page page = {.printer = shared, .failure = failure};
  return result_visit(page.printer->result, block, NULL, check_row, &page, failure);
}

bool check_result(const struct result *result, const struct line_style *style,
                  struct failure *failure) {
  struct printer printer = {.result = result, .style = style};
  return result_share(result, check_block, &printer, 0, failure);
}

static bool refuse_memory(struct failure *failure) {
  return FAIL(failure, "out of memory for the output");
}

/* Returns false if an earlier block has failed. */
static bool wait_for_turn(struct printer *printer, uint64_t block) {
  pthread_mutex_lock(&printer->lock);
  while (printer->turn != block)
    pthread_cond_wait(&printer->turn_changed, &printer->lock);
  bool failed = printer->failed;
  pthread_mutex_unlock(&printer->lock);
  return !failed;
}

static void pass_turn(struct printer *printer, uint64_t block, bool failed) {
  wait_for_turn(printer, block);
  pthread_mutex_lock(&printer->lock);
  printer->failed |= failed;
  printer->turn++;
  pthread_cond_broadcast(&printer->turn_changed);
  pthread_mutex_unlock(&printer->lock);
}

static bool flush_page(struct page *page) {
  size_t size = (size_t)(page->end - page->start);
  page->end = page->start;
  if (!wait_for_turn(page->printer, page->block))
    return FAIL(page->failure, "an earlier part of the result failed");
  return destination_write(page->printer->destination, page->start, size, page->failure);
}

static bool add_line(void *user, const struct result_cell *cells) {
  struct page *page = user;
  page->end = line_write(page->end, page->printer->style, cells, &page->formulas);
  if (!page->end)
    return refuse_memory(page->failure);
  return page->end - page->start < FLUSH_SIZE || flush_page(page);
}

static bool add_lines(void *user, const ask_rows *rows) {
  struct page *page = user;
  char *end = lines_write_plain(page->end, page->printer->style, rows);
  if (!end)
    return rows_visit(rows, add_line, page);
  page->end = end;
  return page->end - page->start < FLUSH_SIZE || flush_page(page);
}

static bool print_block(void *shared, uint64_t block, void *scratch, struct failure *failure) {
  struct printer *printer = shared;
  struct page page = {printer, block, scratch, scratch, failure, 0};
  bool printed =
      result_visit(printer->result, block, add_lines, NULL, &page, failure) && flush_page(&page);
  printer->formulas += page.formulas;
  pass_turn(printer, block, !printed);
  return printed;
}

bool print_result(struct destination *destination, const struct result *result,
                  const struct line_style *style, uint64_t *formulas, struct failure *failure) {
  struct result by_few = {result->task, result->count, MIN(result->threads, MAX_PRINTING_THREADS)};
  struct printer printer = {.destination = destination,
                            .result = result,
                            .style = style,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .turn_changed = PTHREAD_COND_INITIALIZER};
  bool printed = result_share(&by_few, print_block, &printer, FLUSH_SIZE + LINE_ROOM, failure);
  *formulas += printer.formulas;
  return printed;
}

bool print_header(struct destination *destination, const struct line_style *style,
                  uint64_t *formulas, struct failure *failure) {
  if (!style->is_table || style->format == FORMAT_JSONL)
    return true;
  char *line = malloc(LINE_ROOM);
  bool printed =
      line ? destination_write(destination, line,
                               (size_t)(line_write(line, style, style->names, formulas) - line),
                               failure)
           : refuse_memory(failure);
  free(line);
  return printed;
}

struct sheet {
  struct destination *destination;
  size_t size;
  char bytes[FLUSH_SIZE + LINE_ROOM];
};

static bool add_sorted_line(void *user, const struct item *item, struct failure *failure) {
  struct sheet *sheet = user;
  copy_bytes(sheet->bytes + sheet->size, item->key + item->key_size, item->line_size);
  size_t size = sheet->size + item->line_size;
  sheet->size = size < FLUSH_SIZE ? size : 0;
  return size < FLUSH_SIZE || destination_write(sheet->destination, sheet->bytes, size, failure);
}

bool print_sorted(struct destination *destination, struct sorter *lines, struct failure *failure) {
  struct sheet *sheet = malloc(sizeof *sheet);
  if (!sheet)
    return refuse_memory(failure);
  sheet->destination = destination;
  sheet->size = 0;
  bool printed =
      sorter_visit(lines, add_sorted_line, sheet, failure) &&
      (!sheet->size || destination_write(destination, sheet->bytes, sheet->size, failure));
  free(sheet);
  return printed;
}
