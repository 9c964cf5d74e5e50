#include "core/wire/frame_builder.h"

void frame_builder_begin(struct frame_builder *builder, const struct header *header,
                         const ask_address *to, size_t limit) {
  const struct header *held = &builder->header;
  if (held->type != header->type || held->flags != header->flags ||
      held->generation != header->generation || held->epoch != header->epoch ||
      !address_equal(&builder->to, to))
    frame_builder_flush(builder);
  builder->header = *header;
  builder->to = *to;
  builder->limit = limit;
}

void frame_builder_flush(struct frame_builder *builder) {
  if (!builder->body_size)
    return;
  while (builder->body_size % 4)
    builder->bytes[HEADER_SIZE + builder->body_size++] = 0;
  size_t size = frame_write_header(builder->bytes, &builder->header, builder->body_size);
  builder->body_size = 0;
  builder->emit(builder->user, &builder->to, builder->bytes, size);
}
