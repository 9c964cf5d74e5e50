/* Usage: bench_split FILE
 * Reads and splits words as `ask wordcount` does, and only counts them. Prints that count, and the
 * cycles that this core runs in a second. */
#include "cli/input/feed.h"
#include "cli/system.h"

#include <stdio.h>

static _Atomic uint64_t words;

/* These three stand in for the library's. */
int64_t ask_push(ask_task *task, const ask_batch *batch) {
  (void)task;
  words += batch->count;
  return (int64_t)batch->count;
}

int ask_task_describe(ask_task *task, ask_task_info *info) {
  (void)task, (void)info;
  return ASK_OK;
}

int ask_task_fd(ask_task *task) {
  (void)task;
  return -1;
}

/* A virtual machine may have no cycle counter, but each addition in a chain takes one cycle. */
static double clock_rate(void) {
  enum { ADDITIONS = 1 << 18, TRIES = 4 };
  double best = 0;
  for (int try = 0; try < TRIES; try++) {
    double start = monotonic_seconds();
    uint64_t sum = 1;
#pragma GCC unroll 16
    for (int i = 0; i < ADDITIONS; i++) {
      __asm__ volatile("" : "+r"(sum));
      sum += sum;
    }
    double rate = ADDITIONS / (monotonic_seconds() - start);
    best = rate > best ? rate : best;
  }
  return best;
}

int main(int argc, char **argv) {
  const struct scanner *scanner = scanner_find("avx512");
  scanner = scanner ? scanner : scanner_find("avx2");
  struct feed_options options = {.paths = (const char *const *)argv + 1,
                                 .path_count = (size_t)argc - 1,
                                 .dialect = &(struct dialect){.format = FORMAT_WORDS},
                                 .scanner = scanner ? scanner : &scanner_portable,
                                 .threads = core_count(),
                                 .stop_fd = -1,
                                 .progress = &(struct feed_progress){0}};
  struct failure failure;
  if (!feed_task(NULL, &options, &(struct findings){0}, &failure)) {
    fprintf(stderr, "%s\n", failure.text);
    return 1;
  }
  printf("%ju %.0f\n", (uintmax_t)words, clock_rate());
  return 0;
}
