/* Walks the records of a block, each with its window. */
#ifndef ASK_TASK_WINDOWS_RECORDS_H
#define ASK_TASK_WINDOWS_RECORDS_H

#include "core/wire/block.h"
#include "core/wire/wide_record.h"
#include "core/wire/window_key.h"

struct record_walk {
  const struct schema *schema;
  bool is_wide;
  const uint8_t *at, *end; /* BLOCK_SLACK readable bytes follow. */

  bool is_malformed;
  int64_t window;
  struct long_key key; /* With its window. */
  int64_t words[MAX_WIDE_SIZE];
};

/* Returns false at the end, and at what is malformed or lies outside the times that there are. */
static inline bool record_walk_next(struct record_walk *self, int64_t length) {
  if (self->at >= self->end)
    return false;
  self->at = self->is_wide
                 ? wide_record_read(self->at, self->end, &self->key, self->schema, self->words)
                 : record_read(self->at, self->end, &self->key, self->words, self->schema->words);
  struct long_key key = self->key;
  int64_t start;
  self->is_malformed = !self->at || !window_key_read(&key, &self->window) ||
                       __builtin_mul_overflow(self->window, length, &start) ||
                       start <= ASK_MIN_TIME_MS - length || start > ASK_MAX_TIME_MS;
  return !self->is_malformed;
}

#endif
