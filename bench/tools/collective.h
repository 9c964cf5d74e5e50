/* What the ranks of libask and of Open MPI have in common, so that one script times both. A rank
 * takes orders from a Unix socket, one a line:
 *
 *   dense|sparse ALGORITHM COUNT CALLS FOLDER
 *
 * It answers with the times at which it began and ended, once it has checked every call's result.
 * pytorch/arrays.py describes the folder. */
#ifndef ASK_BENCH_COLLECTIVE_H
#define ASK_BENCH_COLLECTIVE_H

#include <err.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>

struct pair {
  uint32_t index;
  float value;
};

struct pairs {
  struct pair *items;
  size_t count;
};

struct order {
  const char *algorithm, *folder;
  size_t count, calls;
};

struct library {
  void (*barrier)(void);
  void (*prepare)(const struct order *order, struct pairs own); /* No pairs if it is dense. */
  void (*allreduce)(float *array, size_t count);
  void (*exchange_pairs)(void);
  struct pairs (*take_sums)(void); /* Off the clock. */
};

static inline void *allocate(size_t count, size_t size) {
  void *memory = calloc(count + 1, size);
  if (!memory)
    err(1, "calloc");
  return memory;
}

static inline double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline struct pairs read_pairs(const char *folder, const char *name) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  struct stat status;
  FILE *file = fopen(path, "rb");
  if (!file || fstat(fileno(file), &status))
    err(1, "%s", path);
  size_t count = (size_t)status.st_size / sizeof(struct pair);
  struct pairs pairs = {allocate(count, sizeof(struct pair)), count};
  if (!count || fread(pairs.items, sizeof(struct pair), count, file) != count)
    errx(1, "cannot read %s", path);
  fclose(file);
  return pairs;
}

struct span {
  double began, ended;
};

static inline struct span run_dense(const struct library *library, const struct order *order,
                                    struct pairs own, struct pairs sums) {
  size_t total = order->count * order->calls;
  float *array = allocate(total, sizeof *array);
  for (size_t at = 0; at < total; at += own.count)
    for (size_t i = 0; i < own.count && at + i < total; i++)
      array[at + i] = own.items[i].value;
  library->prepare(order, (struct pairs){0});
  library->barrier();
  struct span span = {.began = seconds_now()};
  for (size_t call = 0; call < order->calls; call++)
    library->allreduce(array + call * order->count, order->count);
  span.ended = seconds_now();
  library->barrier();
  for (size_t at = 0; at < total; at += sums.count)
    for (size_t i = 0; i < sums.count && at + i < total; i++)
      if (array[at + i] != sums.items[i].value)
        errx(1, "element %zu is %g, and not %g", at + i, array[at + i], sums.items[i].value);
  free(array);
  return span;
}

static inline struct span run_sparse(const struct library *library, const struct order *order,
                                     struct pairs own, struct pairs sums) {
  library->prepare(order, own);
  library->barrier();
  struct span span = {.began = seconds_now()};
  library->exchange_pairs();
  span.ended = seconds_now();
  library->barrier();
  struct pairs result = library->take_sums();
  if (result.count != sums.count)
    errx(1, "the result has %zu pairs, and not %zu", result.count, sums.count);
  for (size_t i = 0; i < sums.count; i++)
    if (result.items[i].index != sums.items[i].index ||
        result.items[i].value != sums.items[i].value)
      errx(1, "pair %zu of the result is wrong", i);
  free(result.items);
  return span;
}

static inline void take_orders(const struct library *library, const char *path, unsigned rank) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
  int fd = socket(AF_UNIX, SOCK_STREAM, 0);
  FILE *orders = fd < 0 ? NULL : fdopen(fd, "r");
  if (!orders || connect(fd, (struct sockaddr *)&address, sizeof address))
    err(1, "%s", path);
  char line[PATH_MAX], name[16];
  snprintf(name, sizeof name, "%u", rank);
  while (fgets(line, sizeof line, orders)) {
    char *words[5], *rest = line;
    for (size_t i = 0; i < 5; i++)
      if (!(words[i] = strsep(&rest, i < 4 ? " " : "\n")))
        errx(1, "an order has five words");
    struct order order = {words[1], words[4], strtoull(words[2], NULL, 10),
                          strtoull(words[3], NULL, 10)};
    struct pairs own = read_pairs(order.folder, name), sums = read_pairs(order.folder, "sums");
    struct span span =
        (strcmp(words[0], "dense") == 0 ? run_dense : run_sparse)(library, &order, own, sums);
    free(own.items);
    free(sums.items);
    dprintf(fd, "%.9f %.9f\n", span.began, span.ended);
  }
  fclose(orders);
}

#endif
