/* A place in a verified result. Its tables no longer change, so cursors need no lock. */
#ifndef ASK_API_TASK_CURSOR_H
#define ASK_API_TASK_CURSOR_H

#include "api/task/task.h"
#include "core/columns/builder.h"

struct ask_cursor {
  ask_task *task;
  uint64_t start, position, end;
  struct loaded_block loaded;
  struct tuple_buffer *tuples; /* These three are made when they are first needed. */
  struct builder *builder;
  ask_column *columns;
  uint32_t partitions; /* These two are for ask_cursor_partition(). */
  uint32_t *owners;
};

/* Makes the builder, if there is none. */
int cursor_prepare_builder(ask_cursor *cursor);
/* Fills the builder with at most this many of the next rows. Returns their count, or an error. */
int64_t cursor_build(ask_cursor *cursor, size_t most);

#endif
