#include "core/task/send/stamper.h"

#include "core/wire/block.h"
#include "core/wire/window_key.h"

int stamper_stamp(struct stamper *self, struct key_column *keys, struct failure *failure) {
  enum { MOST_KEY_SIZE = ASK_MAX_KEY_SIZE - ASK_WINDOW_KEY_SIZE };
  if (!self->window)
    return ASK_OK;
  size_t size = keys->count * ASK_WINDOW_KEY_SIZE + BLOCK_SLACK;
  for (size_t i = 0; i < keys->count; i++)
    size += keys->sizes[i];
  if (!pages_reserve(&self->bytes, size))
    return fail_no_memory(failure);
  uint8_t *bytes = self->bytes.at, *out = bytes;
  int64_t number = 0, start = DUSK;
  for (size_t i = 0; i < keys->count; i++) {
    int64_t time = self->times ? self->times[i] : self->clock;
    if (time < ASK_MIN_TIME_MS || time > ASK_MAX_TIME_MS)
      return fail(failure, ASK_ERROR_USAGE,
                  "a time lies outside the years 1 to 9999; times count milliseconds since 1970");
    if (keys->sizes[i] > MOST_KEY_SIZE)
      return fail(failure, ASK_ERROR_USAGE, "a key is longer than the limit of %d bytes in windows",
                  MOST_KEY_SIZE);
    if ((uint64_t)(time - start) >= (uint64_t)self->window)
      start = (number = window_number(time, self->window)) * self->window;
    self->late += start + self->window <= self->passed;
    self->starts[i] = (uint32_t)(out - bytes);
    out = copy_bytes(window_key_write(out, number), keys->bytes + keys->starts[i], keys->sizes[i]);
    self->sizes[i] = (uint32_t)(out - bytes) - self->starts[i];
  }
  *keys = (struct key_column){bytes, size, self->starts, self->sizes, keys->count};
  return ASK_OK;
}
