/* Someone without the key who sees every frame, and sends what it likes from a port of its own. It
 * goes by the formats in frame.h and sealer.h. */
#include "core/net/sealer.h"
#include "sim/world.h"

#include <stdlib.h>

enum { OWN_PORT = 666, COUNTER_AT = 28, FLAGS_AT = 4, KEY_NAME_SIZE = 12 };

/* What names a key, and then a nonce. */
struct use {
  uint8_t bytes[KEY_NAME_SIZE + 8 + 4];
  UT_hash_handle hh;
};

struct eavesdropper {
  struct use *uses;
  const char *success;
};

/* Through the linker's --wrap, it learns which frames have been taken. Any other is still new. */
static size_t frames_opened;
__typeof__(sealer_open) real_open __asm__("__real_sealer_open"), counted_open
    __asm__("__wrap_sealer_open");

bool counted_open(struct sealer *self, struct origins **origins, uint8_t *out, ask_frame *raw,
                  struct frame *frame) {
  bool is_open = real_open(self, origins, out, raw, frame);
  frames_opened += is_open;
  return is_open;
}

struct eavesdropper *eavesdropper_new(void) {
  return must_allocate(sizeof(struct eavesdropper));
}

void eavesdropper_free(struct eavesdropper *self) {
  if (!self)
    return;
  struct use *use = self->uses;
  HASH_CLEAR(hh, self->uses);
  for (struct use *following; use; use = following) {
    following = use->hh.next;
    free(use);
  }
  free(self);
}

const char *eavesdropper_success(const struct eavesdropper *self) {
  return self ? self->success : NULL;
}

void eavesdropper_see_address(struct world *world, const ask_address *to) {
  if (to->port == OWN_PORT)
    world->eavesdropper->success = "drew a frame to its own address";
}

void eavesdropper_see_departure(const struct event *frame) {
  const struct world *world = frame->host->world;
  struct eavesdropper *self = world->eavesdropper;
  if (!self)
    return;
  if (!(frame->bytes[FLAGS_AT] & FLAG_SEALED)) {
    if (!world->allows_clear)
      self->success = "saw a clear frame";
    return;
  }
  struct use *use = must_allocate(sizeof *use), *earlier;
  memcpy(use->bytes, frame->bytes + frame->size - SEAL_SIZE, KEY_NAME_SIZE);
  memcpy(use->bytes + KEY_NAME_SIZE, frame->bytes + 8, 8);
  memcpy(use->bytes + KEY_NAME_SIZE + 8, frame->bytes + COUNTER_AT, 4);
  HASH_FIND(hh, self->uses, use->bytes, sizeof use->bytes, earlier);
  if (earlier)
    self->success = "saw a nonce twice under one key";
  HASH_ADD(hh, self->uses, bytes, sizeof use->bytes, use);
}

static void hand_over(const struct event *event, uint16_t port) {
  ask_frame frame = {event->bytes, (uint32_t)event->size, event->congested,
                     .peer = event->from->address};
  frame.peer.port = port;
  node_on_frames(&event->host->node, &frame, 1);
}

/* Its header is right and its checksum holds. Its body is the ciphertext, which is as good as any.
 */
static void pass_off_as_clear(struct event *copy, const struct frame *frame) {
  struct header header = frame->header;
  header.flags &= ~FLAG_SEALED;
  copy->size = frame_write_header(copy->bytes, &header, frame->body_size - SEAL_SIZE);
  frame_set_checksum(copy->bytes);
}

static void meddle(const struct event *taken) {
  struct world *world = taken->host->world;
  struct random *random = &world->random;
  uint64_t delay = random_skewed(random, world->weather.longest_delay / MICROSECOND + 1);
  struct event *copy = event_plan(&world->events, world->now + delay * MICROSECOND, EVENT_FRAME,
                                  taken->host, taken->size);
  memcpy(copy->bytes, taken->bytes, taken->size);
  copy->from = taken->from;
  copy->is_replay = true;
  struct frame frame;
  if (!frame_parse(&frame, taken->bytes, taken->size))
    abort();
  switch (random_below(random, 5)) {
  case 0:
    pass_off_as_clear(copy, &frame);
    break;
  case 1: /* So that it seems new. */
    store_be32(copy->bytes + COUNTER_AT,
               load_be32(copy->bytes + COUNTER_AT) + (1U << random_below(random, 32)));
    break;
  case 2:
    copy->bytes[random_below(random, copy->size)] ^= 1U << random_below(random, 8);
    break;
  case 3: /* Reflected, in the name of the host that it was for. */
    copy->host = taken->from;
    copy->from = taken->host;
    copy->is_replay = false;
    break;
  default:
    break;
  }
}

void eavesdropper_deliver(struct event *frame) {
  struct world *world = frame->host->world;
  size_t before = frames_opened;
  hand_over(frame, frame->is_replay ? OWN_PORT : frame->from->address.port);
  if (frames_opened == before)
    return;
  if (frame->is_replay)
    world->eavesdropper->success = "had a frame taken twice, or after changing it";
  else if (world->now < world->weather.until &&
           random_percent(&world->random, world->weather.meddling))
    meddle(frame);
}
