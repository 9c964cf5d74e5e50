/* Frames into the switch, the receivers and the senders of a running task. The input loses,
 * repeats, changes and forges them. No forgery may fail the task, or make its result wrong.
 * Without a key, a sum is excused: the digest cannot see the key of one that cancels. */
#include "fuzz/scene.h"

enum { QUEUE_REACH = 8, LARGEST_FORGERY = MAX_FRAME_SIZE + 64 };

/* Takes a token, index and epoch that the task has in use, if it has one of the kind chosen. */
static struct header take_header(const struct scene *scene, struct input *input) {
  struct header header = {.type = FRAME_ROWS + take_below(input, LAST_FRAME_TYPE)};
  header.flags = take_byte(input);
  size_t partition = take_below(input, scene->receiver_count);
  const struct lease_client *lease = &scene->receivers[partition]->lease;
  const struct channel_grant *channel =
      &scene->senders[take_below(input, scene->sender_count)]->routes[partition].rows.terms.grant;
  if (frame_is_of_lease(header.type) != take_rare(input)) {
    header.generation = lease->terms.generation;
    header.index = lease->terms.index;
  } else {
    header.generation = channel->generation;
    header.index = channel->index;
  }
  header.epoch =
      scene->receivers[partition]->rounds.drain.epoch + (uint32_t)((int8_t)take_byte(input) / 32);
  header.offered = (uint32_t)take_number(input, 2);
  return header;
}

static uint32_t take_seq(struct input *input) {
  return take_rare(input) ? (uint32_t)take_number(input, 4) : FIRST_SEQ + take_byte(input);
}

/* Few keys, so that they meet in the cells. */
static void take_words(struct input *input, uint8_t *out, size_t size) {
  static const uint32_t words[] = {1, 0, 2, 3, INT32_MAX, (uint32_t)INT32_MIN, UINT32_MAX};
  struct random random = {take_byte(input)};
  for (size_t at = 0; at < size; at += 4)
    store_be32(out + at, RANDOM_FROM(&random, words));
}

static size_t take_row(struct input *input, uint8_t *row, const struct geometry *geometry,
                       bool full) {
  static const uint32_t epochs[] = {0, ROUND_PASSES_SWITCH, 0, 1, 2};
  uint32_t form_bits = full ? 0 : (uint32_t)take_below(input, 16) << ROW_WIDTH_SHIFT;
  store_be32(row + ROW_EPOCH_AT, form_bits);
  struct row_form form = row_form_of(geometry, row);
  uint32_t bitmap = (uint32_t)take_number(input, 4) & form.geometry->all_heads;
  size_t size =
      full ? FULL_ROW_SIZE
           : ROW_HEADER_SIZE + geometry_packed_size(form.geometry, bitmap, form.value_size);
  take_words(input, row, size);
  store_be32(row + ROW_SEQ_AT, take_seq(input));
  store_be32(row + ROW_EPOCH_AT, TAKE_FROM(input, epochs) | form_bits);
  store_be32(row + ROW_BITMAP_AT, bitmap);
  return size;
}

/* A request or a reply, with seeds or drained cells after it. */
static size_t take_range(struct input *input, uint8_t *body, const struct geometry *geometry,
                         uint8_t type) {
  uint32_t first = take_byte(input);
  store_be32(body, first);
  store_be32(body + 4, first + take_byte(input));
  store_be32(body + 8, (uint32_t)take_number(input, 2));
  uint8_t *rest = body + RANGE_SIZE;
  if (type == FRAME_SEED)
    return RANGE_SIZE + take_row(input, rest, geometry, false);
  uint32_t bitmap = (uint32_t)take_number(input, 4) & geometry->all_heads;
  unsigned value_size = take_below(input, 2) ? 8 : 4;
  store_be32(body + 8, take_rare(input) ? load_be32(body + 8) : value_size);
  size_t size = 4 + geometry_packed_size(geometry, bitmap, value_size);
  take_words(input, rest, size);
  store_be32(rest, bitmap);
  return RANGE_SIZE + size;
}

static size_t take_body(const struct scene *scene, struct input *input, uint8_t type,
                        uint8_t *body) {
  struct geometry geometry = geometry_of(scene->layout);
  if (type == FRAME_ROWS || type == FRAME_FULL_ROW)
    return take_row(input, body, &geometry, type == FRAME_FULL_ROW);

  if (type > FRAME_ATTACH && type != FRAME_SWAP && scene->layout.full_rows) {
    take_row(input, body, &geometry, true);
    store_be32(body + ROW_SEQ_AT, take_byte(input));
    return FULL_ROW_SIZE;
  }
  if (type > FRAME_ATTACH)
    return take_range(input, body, &geometry, type);
  take_bytes(input, body, RANGE_SIZE);
  if (type == FRAME_ROWS_ACK)
    store_be32(body, take_seq(input));
  return RANGE_SIZE;
}

/* Cuts the body, or repeats it with rising sequence numbers, up to and past the largest frame. */
static size_t take_resizing(struct input *input, uint8_t *body, size_t size) {
  size_t kind = take_below(input, 4);
  if (kind < 3)
    return kind < 2 ? size : size - MIN(size, 4 * take_below(input, 8));
  size_t resized = take_below(input, LARGEST_FORGERY - HEADER_SIZE) / 4 * 4;
  for (size_t at = size; at < resized; at += 4)
    store_be32(body + at, size ? load_be32(body + at - size) + (at % size == 0) : 0);
  return resized;
}

static void deliver_forgery(struct scene *scene, struct input *input, struct host *to,
                            const ask_address *from, const struct header *header, uint8_t *bytes,
                            size_t body_size) {
  body_size = take_resizing(input, bytes + HEADER_SIZE, body_size);
  size_t size = frame_write_header(bytes, header, body_size);
  take_patches(input, bytes, size);
  struct frame frame;
  if (frame_parse(&frame, bytes, size) && !take_rare(input))
    frame_set_checksum(bytes);
  scene->may_be_wrong |= !scene->network.has_key && scene->op == ASK_OP_SUM &&
                         frame_parse(&frame, bytes, size) && frame_checksum_holds(bytes);
  host_receive(to, from, bytes, size, take_rare(input));
}

static void forge(struct scene *scene, struct input *input) {
  uint8_t bytes[LARGEST_FORGERY] = {0};
  struct host *to = TAKE_FROM(input, scene->network.hosts);
  const struct host *from = TAKE_FROM(input, scene->network.hosts);
  struct header header = take_header(scene, input);
  size_t body_size = take_body(scene, input, header.type, bytes + HEADER_SIZE);
  deliver_forgery(scene, input, to, &from->address, &header, bytes, body_size);
}

static void deliver_changed(struct scene *scene, struct input *input, struct packet *packet) {
  if (scene->network.has_key && take_below(input, 2)) {
    packet_meddle(packet, input);
    return;
  }
  uint8_t bytes[LARGEST_FORGERY];
  struct frame frame;
  REQUIRE(frame_parse(&frame, memcpy(bytes, packet->bytes, packet->size), packet->size));
  deliver_forgery(scene, input, packet->host, &packet->from, &frame.header, bytes, frame.body_size);
  free(packet);
}

static void change(struct scene *scene, struct input *input) {
  struct packet *packet = network_take(&scene->network.frames, take_below(input, QUEUE_REACH));
  if (packet)
    deliver_changed(scene, input, packet);
}

/* Lets the task run on to a frame of one kind, since those of a drain come late and briefly. */
static void change_next_of_kind(struct scene *scene, struct input *input) {
  uint8_t type = FRAME_ROWS + take_below(input, LAST_FRAME_TYPE);
  uint8_t stamp = take_below(input, 2) ? FLAG_STAMPED : 0;
  scene_push(scene, input);
  for (size_t i = 0; frame_is_of_lease(type) && i < scene->sender_count; i++)
    scene_finish(scene, i);
  for (struct packet *packet; (packet = network_take(&scene->network.frames, 0)); free(packet)) {
    struct frame frame;
    REQUIRE(frame_parse(&frame, packet->bytes, packet->size));
    if (frame.header.type == type && (frame.header.flags & FLAG_STAMPED) == stamp) {
      deliver_changed(scene, input, packet);
      return;
    }
    host_receive(packet->host, &packet->from, packet->bytes, packet->size, false);
    network_deliver_messages(&scene->network);
  }
}

/* Nobody can guess a token, so these change nothing. */
static void send_noise(struct scene *scene, struct input *input) {
  uint8_t bytes[256];
  size_t size = take_byte(input);
  take_bytes(input, bytes, size);
  struct frame frame;
  if (frame_parse(&frame, bytes, size)) {
    frame.header.generation &= UINT32_MAX;
    frame_write_header(bytes, &frame.header, frame.body_size);
    frame_set_checksum(bytes);
  }
  host_receive(TAKE_FROM(input, scene->network.hosts), &scene->network.hosts[0]->address, bytes,
               size, false);
}

static void deliver_some(struct scene *scene, struct input *input) {
  size_t position = take_below(input, QUEUE_REACH);
  bool congested = take_rare(input);
  struct packet *packet;
  for (size_t count = 1 + take_below(input, 32);
       count && (packet = network_take(&scene->network.frames, position)); count--) {
    host_receive(packet->host, &packet->from, packet->bytes, packet->size, congested);
    network_deliver_messages(&scene->network);
    free(packet);
  }
}

/* It arrives now, and again behind the others. */
static void repeat(struct scene *scene, struct input *input) {
  struct packet *packet = network_take(&scene->network.frames, take_below(input, QUEUE_REACH));
  if (!packet)
    return;
  host_receive(packet->host, &packet->from, packet->bytes, packet->size, false);
  DL_APPEND(scene->network.frames, packet);
}

static void lose(struct scene *scene, struct input *input) {
  free(network_take(&scene->network.frames, take_below(input, QUEUE_REACH)));
}

static void finish(struct scene *scene, struct input *input) {
  scene_finish(scene, take_below(input, scene->sender_count));
}

static void settle(struct scene *scene, struct input *input) {
  (void)input;
  scene_settle(scene);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static void (*const moves[])(struct scene *, struct input *) = {forge,
                                                                  forge,
                                                                  forge,
                                                                  change,
                                                                  change,
                                                                  send_noise,
                                                                  deliver_some,
                                                                  deliver_some,
                                                                  repeat,
                                                                  lose,
                                                                  scene_push,
                                                                  finish,
                                                                  settle,
                                                                  scene_wait,
                                                                  change_next_of_kind,
                                                                  change_next_of_kind};
  struct input input = {data, size};
  struct scene scene;
  scene_open(&scene, &input, 0);
  if (!take_rare(&input))
    scene_join(&scene);
  while (input.left) {
    network_deliver_messages(&scene.network);
    TAKE_FROM(&input, moves)(&scene, &input);
  }
  scene_close(&scene);
  return 0;
}
