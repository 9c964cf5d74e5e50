#include "xdp/member.h"

#include "backends/builtin.h"
#include "core/group/pool/kernel.h"
#include "core/wire/chunk.h"
#include "support/random.h"

enum { COUNT = XDP_LARGEST_CHUNK / 4, CELL = 1, MEMBER_TOKEN = 0x4400, FIRST_PORT = 100 };

int open_pool(uint64_t token) {
  return xdp_backend.open_pool(device_instance(),
                               &(ask_pool){sizeof(ask_pool), token, MEMBER_TOKEN, MEMBERS, MEMBERS,
                                           .cells = 2, .chunk_size = XDP_LARGEST_CHUNK});
}

void close_pool(uint64_t token) {
  xdp_backend.close_pool(device_instance(), token);
}

static uint32_t element_of(uint64_t token, uint32_t lap, uint32_t member, uint32_t place) {
  return (uint32_t)random_word(&(struct random){token << 40 | lap << 20 | member << 10 | place});
}

void make_chunk(struct packet *packet, struct envelope envelope, uint64_t token, uint32_t lap,
                uint32_t member) {
  uint32_t words[3 + COUNT] = {operation_of(ASK_TYPE_I32, ASK_REDUCE_SUM), COUNT << 16 | member,
                               LABEL_WANTED};
  for (uint32_t i = 0; i < COUNT; i++)
    words[3 + i] = __builtin_bswap32(element_of(token, lap, member, i));
  make_frame(packet, envelope, (struct header){FRAME_CHUNK, 0, token, CELL, .epoch = lap}, words,
             COUNT_OF(words));
}

void make_query(struct packet *packet, uint64_t token, uint32_t lap, uint32_t member) {
  make_frame(packet, (struct envelope){0},
             (struct header){FRAME_QUERY, 0, token, CELL, .epoch = lap}, WORDS(0, member, 0));
}

static void note_answer(struct answers *answers, const ask_frame *raw, const struct header *asked) {
  struct frame frame;
  struct chunk chunk;
  CHECK(frame_parse(&frame, raw->data, raw->size) && chunk_parse(&chunk, &frame));
  uint64_t member = frame.header.generation - MEMBER_TOKEN;
  CHECK(member < MEMBERS && raw->peer.port == FIRST_PORT + member);
  CHECK(frame.header.index == CELL && frame.header.epoch == asked->epoch);
  answers->flags = frame.header.flags;
  answers->label_flags = chunk.label.flags;
  if (frame.header.type == FRAME_MISSING) {
    answers->missing |= 1U << member;
    return;
  }
  CHECK(frame.header.type == FRAME_RESULT && chunk.label.count == COUNT);
  answers->results |= 1U << member;
  for (uint32_t i = 0; i < COUNT; i++) {
    uint32_t sum = 0;
    for (uint32_t each = 0; each < MEMBERS; each++)
      sum += element_of(asked->generation, asked->epoch, each, i);
    CHECK(load32(chunk.data + 4 * i) == sum);
  }
}

struct answers deliver(const struct packet *packet) {
  size_t at = payload_at((struct envelope){0});
  ask_frame raw = {packet->data + at, .size = (uint32_t)(packet->size - at)};
  struct frame frame;
  struct chunk chunk;
  CHECK(frame_parse(&frame, raw.data, raw.size) && chunk_parse(&chunk, &frame));
  raw.peer = (ask_address){4, .port = (uint16_t)(FIRST_PORT + chunk.label.member)};
  xdp_backend.send(device_instance(), &raw, 1);
  struct answers answers = {0};
  while (xdp_backend.receive(device_instance(), &raw, 1))
    note_answer(&answers, &raw, &frame.header);
  return answers;
}

void introduce_members(uint64_t token) {
  struct packet packet;
  for (uint32_t member = 0; member < MEMBERS; member++) {
    make_query(&packet, token, 0, member);
    CHECK(deliver(&packet).missing == 1U << member);
  }
}
