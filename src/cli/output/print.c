#include "cli/output/print.h"

#include <pthread.h>

/* A block is written early once it reaches FLUSH_SIZE, which only long keys cause. */
enum { FLUSH_SIZE = 1 << 20, MAX_PRINTING_THREADS = 16 };

struct printer {
  struct destination *destination;
  const struct totals *totals;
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

static bool check_key(void *user, const uint8_t *key, size_t key_size, int64_t value) {
  (void)value;
  struct page *page = user;
  return line_check_key(page->printer->style, key, key_size, page->failure);
}

static bool check_block(void *shared, uint64_t block, void *scratch, struct failure *failure) {
  (void)scratch;
  struct page page = {.printer = shared, .failure = failure};
  return totals_visit(page.printer->totals, block, check_key, &page, failure);
}

bool check_keys(const struct totals *totals, const struct line_style *style, unsigned threads,
                struct failure *failure) {
  struct printer printer = {.totals = totals, .style = style};
  return totals_share(totals, threads, check_block, &printer, 0, failure);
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

static bool add_line(void *user, const uint8_t *key, size_t key_size, int64_t value) {
  struct page *page = user;
  page->end = line_write(page->end, page->printer->style, key, key_size, value, &page->formulas);
  if (!page->end)
    return FAIL(page->failure, "out of memory for the output");
  return page->end - page->start < FLUSH_SIZE || flush_page(page);
}

static bool print_block(void *shared, uint64_t block, void *scratch, struct failure *failure) {
  struct printer *printer = shared;
  struct page page = {printer, block, scratch, scratch, failure, 0};
  bool printed =
      totals_visit(printer->totals, block, add_line, &page, failure) && flush_page(&page);
  printer->formulas += page.formulas;
  pass_turn(printer, block, !printed);
  return printed;
}

bool print_totals(struct destination *destination, const struct totals *totals,
                  const struct line_style *style, unsigned threads, uint64_t *formulas,
                  struct failure *failure) {
  struct printer printer = {.destination = destination,
                            .totals = totals,
                            .style = style,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .turn_changed = PTHREAD_COND_INITIALIZER};
  bool printed =
      totals_share(totals, threads < MAX_PRINTING_THREADS ? threads : MAX_PRINTING_THREADS,
                   print_block, &printer, FLUSH_SIZE + line_room(ASK_MAX_KEY_SIZE), failure);
  *formulas = printer.formulas;
  return printed;
}
