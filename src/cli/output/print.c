#include "cli/output/print.h"

#include "cli/system.h"

#include <errno.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

/* A block is written early once it reaches FLUSH_SIZE, which only long keys cause. */
enum { FLUSH_SIZE = 1 << 20, MAX_PRINTING_THREADS = 16 };

struct printer {
  int fd;
  const struct totals *totals;
  const struct line_style *style;
  pthread_mutex_t lock;
  pthread_cond_t turn_changed;
  uint64_t turn; /* The block that may be written. */
  bool failed;
};

struct page {
  struct printer *printer;
  uint64_t block;
  char *start, *end;
  struct failure *failure;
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
  return write_all(page->printer->fd, page->start, size) ||
         FAIL(page->failure, "cannot write the result: %s", strerror(errno));
}

static bool add_line(void *user, const uint8_t *key, size_t key_size, int64_t value) {
  struct page *page = user;
  page->end = line_write(page->end, page->printer->style, key, key_size, value);
  if (!page->end)
    return FAIL(page->failure, "out of memory for the output");
  return page->end - page->start < FLUSH_SIZE || flush_page(page);
}

static bool print_block(void *shared, uint64_t block, void *scratch, struct failure *failure) {
  struct printer *printer = shared;
  struct page page = {printer, block, scratch, scratch, failure};
  bool printed =
      totals_visit(printer->totals, block, add_line, &page, failure) && flush_page(&page);
  pass_turn(printer, block, !printed);
  return printed;
}

/* Some file systems report a full disk only when a descriptor is closed. */
static bool confirm_writes(int fd, struct failure *failure) {
  int copy = dup(fd);
  return copy < 0 || close(copy) == 0 ||
         FAIL(failure, "cannot write the result: %s", strerror(errno));
}

bool print_totals(int fd, const struct totals *totals, const struct line_style *style,
                  unsigned threads, struct failure *failure) {
  struct stat before;
  bool is_regular = fstat(fd, &before) == 0 && S_ISREG(before.st_mode);
  struct printer printer = {.fd = fd,
                            .totals = totals,
                            .style = style,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .turn_changed = PTHREAD_COND_INITIALIZER};
  if (totals_share(totals, threads < MAX_PRINTING_THREADS ? threads : MAX_PRINTING_THREADS,
                   print_block, &printer, FLUSH_SIZE + line_room(ASK_MAX_KEY_SIZE), failure) &&
      confirm_writes(fd, failure))
    return true;
  /* The offset goes back too, since standard error may share it. */
  if (is_regular && ftruncate(fd, before.st_size) == 0)
    lseek(fd, before.st_size, SEEK_SET);
  return false;
}
