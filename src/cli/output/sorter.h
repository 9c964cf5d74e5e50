/* Puts items in order within a limit on memory. Past that, it writes sorted runs to disk. */
#ifndef ASK_CLI_OUTPUT_SORTER_H
#define ASK_CLI_OUTPUT_SORTER_H

#include "cli/failure.h"
#include "cli/output/sort.h"

/* What the sorters of a job share. */
struct sort_room {
  uint64_t limit, used, peak; /* Bytes, with the task's own. */
  const char *spill_dir;      /* Or NULL. */
  unsigned threads;
};

/* It keeps only the first `most` items. `option` is for messages. NULL without memory. */
struct sorter *sorter_new(struct sort_room *room, uint64_t most, const char *option);
void sorter_free(struct sorter *self);

/* Copies items that lie one after another. Threads may call these two at once. */
bool sorter_add(struct sorter *self, const uint8_t *items, size_t size, struct failure *failure);
/* Copies the start of a key past which none will be kept, and returns its size, or 0. */
size_t sorter_bound(struct sorter *self, uint8_t *key, size_t capacity);

/* After the last add. What is left to do can then fail only in reading the disk. */
bool sorter_finish(struct sorter *self, struct failure *failure);
typedef bool item_visitor(void *user, const struct item *item, struct failure *failure);
bool sorter_visit(struct sorter *self, item_visitor *visit, void *user, struct failure *failure);

#endif
