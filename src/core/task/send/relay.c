#include "core/task/send/relay.h"

#include "core/wire/messages/tuple_list.h"
#include "core/wire/slot_key.h"

/* Large enough that its headers count for little, and small enough for swaps to come in time. */
enum { BYTES_AT_ONCE = 8192 };

struct relay {
  struct stream *stream;
  struct message_tuples terms; /* That all in the list share. */
  struct tuple_list misses;
};

struct relay *relay_new(struct stream *stream) {
  struct relay *self = calloc(1, sizeof *self);
  if (self)
    self->stream = stream;
  return self;
}

void relay_flush(struct relay *self) {
  self->terms.block = tuple_list_take(&self->misses);
  if (self->terms.block.size)
    stream_send(self->stream, &(struct message){MESSAGE_MISSES, .tuples = self->terms});
}

size_t relay_add(struct relay *self, const struct header *frame, const struct geometry *geometry,
                 const uint8_t *row) {
  MARK("sender: relays misses");
  if (self->terms.round != row_epoch(row) || self->terms.epoch != frame->epoch)
    relay_flush(self);
  self->terms = (struct message_tuples){.generation = frame->generation,
                                        .round = row_epoch(row),
                                        .epoch = frame->epoch,
                                        .offered = frame->offered};
  struct short_tuple tuples[ROW_SLOTS];
  size_t before = self->misses.size;
  tuple_list_add(&self->misses, tuples, row_decode(tuples, geometry, row));
  size_t added = self->misses.size - before;
  if (self->misses.size >= BYTES_AT_ONCE)
    relay_flush(self);
  return added;
}
