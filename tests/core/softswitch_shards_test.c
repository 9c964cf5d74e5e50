/* Senders fill one lease through a shard each, while the receiver swaps, reads and clears. What is
 * forwarded and drained must come to what was sent, key by key and in the digest. */
#include "backends/builtin.h"
#include "core/wire/frame_builder.h"
#include "core/wire/slot_key.h"
#include "support/random.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { SHARDS = 3, CELLS = 8, KEYS = 600, ROWS = 20000, LEASE_TOKEN = 1 };

struct tally {
  int64_t totals[KEYS];
  uint64_t digest, tuples;
};

struct sender {
  pthread_t thread;
  uint32_t number, epoch, seq;
  void *shard;
  struct random random;
  struct tally sent, forwarded;
};

static const ask_backend *const backend = &softswitch_backend;
static const ask_address peer = {.kind = ADDRESS_IPV4, .port = 1};
static void *instance;
static ask_op op;
static struct geometry geometry;
static struct sender senders[SHARDS];
static struct tally drained;
static uint32_t epoch;
static atomic_uint senders_done;

static int64_t neutral(void) {
  return op == ASK_OP_MIN ? INT32_MAX : op == ASK_OP_MAX ? INT32_MIN : 0;
}

/* The number in decimal, with zeros before it so that all widths occur. */
static size_t spell(char text[SHORT_KEY_SIZE + 1], unsigned id) {
  return (size_t)snprintf(text, SHORT_KEY_SIZE + 1, "%0*u", 3 + (int)(id % 14), id % KEYS);
}

static int64_t merged(int64_t a, int64_t b) {
  return op == ASK_OP_SUM ? a + b : op == ASK_OP_MIN ? MIN(a, b) : MAX(a, b);
}

static void count(struct tally *tally, unsigned id, int64_t value) {
  char text[SHORT_KEY_SIZE + 1];
  size_t size = spell(text, id);
  tally->totals[id] = merged(tally->totals[id], value);
  tally->digest += (key_fingerprint((uint8_t *)text, size) | 1) * (uint64_t)(value - neutral());
  tally->tuples++;
}

static const uint8_t *count_groups(struct tally *tally, const uint8_t *at, size_t value_size) {
  uint32_t bits = load_be32(at);
  for (at += 4; bits; bits &= bits - 1, at += value_size) {
    unsigned width = geometry_width_at(&geometry, __builtin_ctz(bits));
    struct short_key key = slot_key_decode(at, width);
    char text[SHORT_KEY_SIZE + 1] = {0};
    memcpy(text, &key, short_key_size(key));
    at += 4 * width;
    count(tally, strtoul(text, NULL, 10) % KEYS,
          value_size == 4 ? (int32_t)load_be32(at) : (int64_t)load_be64(at));
  }
  return at;
}

static struct frame exchange(void *shard, struct header header, uint8_t *bytes, size_t body_size) {
  ask_frame raw = {bytes, (uint32_t)frame_write_header(bytes, &header, body_size), .peer = peer};
  backend->send(shard, &raw, 1);
  struct frame answer;
  if (backend->receive(shard, &raw, 1) != 1 || !frame_parse(&answer, raw.data, raw.size))
    abort();
  return answer;
}

static void send_tuple(struct sender *sender, unsigned id, int32_t value) {
  char text[SHORT_KEY_SIZE + 1];
  struct short_key key = {0};
  short_key_from(&key, (uint8_t *)text, spell(text, id));
  unsigned width = slot_key_width(&geometry, key);
  if (!width)
    abort();
  uint8_t bytes[HEADER_SIZE + MAX_ROW_SIZE], *row = bytes + HEADER_SIZE;
  slot_key_encode(row + ROW_HEADER_SIZE, key, width);
  store_be32(row + ROW_SEQ_AT, sender->seq++);
  store_be32(row + ROW_EPOCH_AT, sender->epoch);
  store_be32(row + ROW_BITMAP_AT, 1U << slot_key_slot(&geometry, row + ROW_HEADER_SIZE, width));
  store_be32(row + ROW_HEADER_SIZE + 4 * width, (uint32_t)value);
  count(&sender->sent, id, value);
  struct header header = {FRAME_ROWS, .generation = 100 + sender->number, .index = sender->number};
  struct frame answer = exchange(sender->shard, header, bytes, ROW_HEADER_SIZE + 4 * width + 4);
  sender->epoch = answer.header.epoch;
  if (answer.header.type == FRAME_ROWS)
    count_groups(&sender->forwarded, answer.body + ROW_BITMAP_AT, 4);
}

static void send_random_tuple(struct sender *sender) {
  unsigned id = (unsigned)random_below(&sender->random, KEYS);
  send_tuple(sender, id, (int32_t)random_word(&sender->random));
}

static struct frame request(uint8_t type, uint32_t first) {
  uint8_t bytes[HEADER_SIZE + RANGE_SIZE];
  store_be32(bytes + HEADER_SIZE, first);
  store_be32(bytes + HEADER_SIZE + 4, CELLS);
  store_be32(bytes + HEADER_SIZE + 8, MIN_FRAME_LIMIT);
  return exchange(instance, (struct header){type, .generation = LEASE_TOKEN, .epoch = epoch}, bytes,
                  RANGE_SIZE);
}

static void drain(void) {
  epoch++;
  request(FRAME_SWAP, 0);
  for (uint32_t first = 0; first < CELLS;) {
    request(FRAME_READ, first); /* Its reply is lost. */
    struct frame frame = request(FRAME_READ, first);
    struct read_reply reply;
    cr_assert(read_reply_parse(&reply, &frame) && HEADER_SIZE + frame.body_size <= MIN_FRAME_LIMIT);
    cr_assert_eq(reply.lines == frame.body + RANGE_SIZE, op == ASK_OP_SUM);
    drained.digest += reply.discarded;
    while (reply.lines < reply.end)
      reply.lines = count_groups(&drained, reply.lines, reply.value_size);
    first = load_be32(frame.body + 4);
  }
  request(FRAME_CLEAR, 0);
}

static void blank(struct tally *tally) {
  *tally = (struct tally){0};
  for (size_t id = 0; id < KEYS; id++)
    tally->totals[id] = neutral();
}

static void open_switch(ask_op chosen, uint32_t threads) {
  op = chosen;
  epoch = 0;
  blank(&drained);
  cr_assert_eq(backend->open(&instance, &(ask_backend_config){.threads = threads}), ASK_OK);
  ask_lease lease = {sizeof lease, LEASE_TOKEN, .cells = CELLS, .op = op, .layout = LAYOUT_WIDE};
  geometry = geometry_of(lease.layout);
  cr_assert_eq(backend->lease(instance, &lease), ASK_OK);
  request(FRAME_ATTACH, 0);
  for (uint32_t i = 0; i < SHARDS; i++) {
    ask_channel channel = {sizeof channel, 100 + i, i, .first_seq = FIRST_SEQ,
                           .shard = i % threads};
    senders[i] = (struct sender){.number = i, .seq = FIRST_SEQ, .random = {i}};
    senders[i].shard = channel.shard ? backend->shard(instance, channel.shard) : instance;
    blank(&senders[i].sent);
    blank(&senders[i].forwarded);
    cr_assert(senders[i].shard && backend->grant(instance, &channel) == ASK_OK);
  }
  cr_assert_null(backend->shard(instance, threads));
}

/* Returns how many tuples came out of the switch. */
static uint64_t close_and_judge(void) {
  drain();
  for (uint32_t i = 0; i < SHARDS; i++)
    backend->revoke(instance, i);
  backend->release(instance, 0);
  backend->close(instance);

  uint64_t unexplained = drained.digest, tuples = drained.tuples;
  for (const struct sender *sender = senders; sender < senders + SHARDS; sender++) {
    unexplained += sender->forwarded.digest - sender->sent.digest;
    tuples += sender->forwarded.tuples;
  }
  for (size_t id = 0; id < KEYS; id++) {
    int64_t sent = neutral(), got = drained.totals[id];
    for (const struct sender *sender = senders; sender < senders + SHARDS; sender++) {
      sent = merged(sent, sender->sent.totals[id]);
      got = merged(got, sender->forwarded.totals[id]);
    }
    cr_assert_eq(got, sent, "key %zu", id);
  }
  cr_assert_eq(unexplained, 0);
  return tuples;
}

static uint64_t take_turns(ask_op chosen, uint32_t threads) {
  open_switch(chosen, threads);
  for (size_t row = 1; row <= ROWS; row++) {
    send_random_tuple(&senders[row % SHARDS]);
    if (row % 3000 == 0)
      drain();
  }
  return close_and_judge();
}

Test(softswitch_shards, absorb_just_what_one_thread_would) {
  static const ask_op ops[] = {ASK_OP_SUM, ASK_OP_MIN, ASK_OP_MAX};
  for (size_t i = 0; i < COUNT_OF(ops); i++) {
    uint64_t alone = take_turns(ops[i], 1);
    cr_assert(KEYS < alone && alone < ROWS * 9 / 10);
    cr_assert_eq(take_turns(ops[i], SHARDS), alone);
  }
}

static void *send_all(void *sender) {
  for (size_t row = 0; row < ROWS; row++)
    send_random_tuple(sender);
  senders_done++;
  return NULL;
}

static void race(ask_op chosen) {
  open_switch(chosen, SHARDS);
  for (size_t i = 1; i < SHARDS; i++)
    cr_assert_eq(pthread_create(&senders[i].thread, NULL, send_all, &senders[i]), 0);
  for (; senders_done < SHARDS - 1; drain())
    for (size_t row = 0; row < 200; row++)
      send_random_tuple(senders);
  for (size_t i = 1; i < SHARDS; i++)
    pthread_join(senders[i].thread, NULL);
  close_and_judge();
}

Test(softswitch_shards, sum_at_once) {
  race(ASK_OP_SUM);
}

Test(softswitch_shards, take_the_least_at_once) {
  race(ASK_OP_MIN);
}

Test(softswitch_shards, take_the_greatest_at_once) {
  race(ASK_OP_MAX);
}
