/* What the program must leave alone. Most of these packets hold a row that it would absorb. */
#include "support/random.h"
#include "xdp/device.h"

#include <criterion/criterion.h>

enum { ETHERNET_HEADER = 14 };
static const struct envelope ipv4 = {0}, ipv6 = {.is_ipv6 = true};
static const struct envelope envelopes[] = {{0}, {.tags = 2}, {.tags = 1, .is_ipv6 = true}};
static const struct header rows = {FRAME_ROWS, .generation = CHANNEL_TOKEN};

static void set_up(void) {
  open_device(ASK_OP_SUM, CELLS);
}

TestSuite(untouched, .init = set_up, .fini = close_device);

static struct packet row_with(struct envelope envelope, struct header header) {
  struct packet packet;
  make_frame(&packet, envelope, header, WORDS(FIRST_SEQ, 0, 1, 1, 1000));
  return packet;
}

static struct packet row_in(struct envelope envelope) {
  return row_with(envelope, rows);
}

static bool passes(struct packet packet) {
  struct packet out = packet;
  return run(&out) == XDP_PASS && out.size == packet.size &&
         memcmp(out.data, packet.data, packet.size) == 0;
}

/* The first row is still new, the cells are blank and the lease is in epoch 0. */
static void assert_nothing_changed(void) {
  struct packet packet;
  make_frame(&packet, ipv4, rows, WORDS(FIRST_SEQ, 0, 1, 1, 7));
  cr_assert_eq(run(&packet), XDP_TX);
  cr_assert_eq(drain_sum(1), 7);
}

static void insert(struct packet *packet, size_t at, const void *bytes, size_t size) {
  memmove(packet->data + at + size, packet->data + at, packet->size - at);
  memcpy(packet->data + at, bytes, size);
  packet->size += size;
}

Test(untouched, ipv4_with_options_fragments_or_another_protocol) {
  struct packet packet = row_in(ipv4);
  uint8_t *ip = packet.data + ip_at(ipv4);
  insert(&packet, udp_at(ipv4), "\1\1\1\0", 4);
  ip[0]++;
  ip[3] += 4;
  packet_seal_ip(&packet, ipv4);
  cr_assert(passes(packet));

  /* The version, "more fragments", the offset's two bytes, and TCP and UDP-Lite. */
  const uint8_t changes[][2] = {{0, 0x65}, {6, 0x20}, {6, 1}, {7, 1}, {9, 6}, {9, 136}};
  for (size_t i = 0; i < COUNT_OF(changes); i++) {
    packet = row_in(ipv4);
    ip[changes[i][0]] = changes[i][1];
    packet_seal_ip(&packet, ipv4);
    cr_assert(passes(packet), "change %zu", i);
  }
  assert_nothing_changed();
}

Test(untouched, ipv6_with_an_extension_header_or_another_protocol) {
  const uint8_t kinds[] = {0, 6, 43, 44, 60};
  for (size_t i = 0; i < COUNT_OF(kinds); i++) {
    struct packet packet = row_in(ipv6);
    uint8_t *ip = packet.data + ip_at(ipv6);
    ip[6] = kinds[i];
    cr_assert(passes(packet));
    insert(&packet, udp_at(ipv6), (uint8_t[8]){17}, 8);
    ip[5] += 8;
    cr_assert(passes(packet));
  }
  assert_nothing_changed();
}

Test(untouched, other_ethertypes_and_three_tags) {
  const uint16_t types[] = {0x0806, 0x86DD, 0x8847, 0x88B5, 60};
  for (size_t i = 0; i < COUNT_OF(types); i++) {
    struct packet packet = row_in(ipv4);
    store_be16(packet.data + ETHERNET_HEADER - 2, types[i]);
    cr_assert(passes(packet), "%#x", types[i]);
  }
  cr_assert(passes(row_in((struct envelope){.tags = 3})));
  assert_nothing_changed();
}

Test(untouched, packets_and_frames_cut_short) {
  for (const struct envelope *in = envelopes; in < envelopes + COUNT_OF(envelopes); in++) {
    struct packet whole = row_in(*in), packet = whole;
    for (packet.size = ETHERNET_HEADER; packet.size < whole.size; packet.size++)
      cr_assert(passes(packet), "a packet of %zu bytes", packet.size);
    for (size_t size = 0; size < whole.size - payload_at(*in); size++) {
      packet_wrap(&packet, *in, whole.data + payload_at(*in), size);
      cr_assert(passes(packet), "a frame of %zu bytes", size);
      /* The rest is there, but as the link's padding. */
      packet.size = whole.size;
      cr_assert(passes(packet), "a frame of %zu bytes, padded", size);
    }
  }
  assert_nothing_changed();
}

Test(untouched, lengths_of_ip_and_udp_that_do_not_hold_the_frame) {
  for (const struct envelope *in = envelopes; in < envelopes + COUNT_OF(envelopes); in++) {
    const size_t places[] = {ip_at(*in) + (in->is_ipv6 ? 5 : 3), udp_at(*in) + 5};
    for (size_t i = 0; i < 4; i++) {
      struct packet packet = row_in(*in);
      packet.data[places[i / 2]] += i % 2 ? 4 : -4;
      if (!in->is_ipv6)
        packet_seal_ip(&packet, *in);
      cr_assert(passes(packet), "change %zu", i);
    }
  }
  assert_nothing_changed();
}

Test(untouched, a_frame_with_any_bit_flipped) {
  for (const struct envelope *in = envelopes; in < envelopes + COUNT_OF(envelopes); in++) {
    struct packet whole = row_in(*in);
    for (size_t bit = 8 * payload_at(*in); bit < 8 * whole.size; bit++) {
      struct packet packet = whole;
      packet.data[bit / 8] ^= 1 << bit % 8;
      cr_assert(passes(packet), "bit %zu of the frame", bit - 8 * payload_at(*in));
    }
  }
  assert_nothing_changed();
}

Test(untouched, frames_of_every_type_without_a_live_token_or_with_a_stamp) {
  grant(1, CHANNEL_TOKEN + 0x100);
  revoke_channel(1);
  for (unsigned type = 0; type < 256; type++) {
    uint64_t live = frame_is_of_lease(type) ? LEASE_TOKEN : CHANNEL_TOKEN;
    const struct header headers[] = {
        {type, .generation = live ^ LEASE_TOKEN ^ CHANNEL_TOKEN},
        {type, .generation = live ^ UINT64_C(1) << 63},
        {type, .generation = 0},
        {type, .generation = 0, .index = 1},
        {type, .generation = 0, .index = 2},
        {type, .generation = CHANNEL_TOKEN + 0x100, .index = 1},
        {type, .generation = live, .index = 1 << 16},
        {type, .generation = live, .index = INDEX_NONE},
        {type, FLAG_STAMPED, .generation = live},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
      struct header header = headers[i];
      header.epoch = 1;
      cr_assert(passes(row_with(ipv4, header)), "type %u, header %zu", type, i);
    }
  }
  assert_nothing_changed();
}

Test(untouched, frames_of_the_free_types) {
  cr_assert(passes(row_with(ipv4, (struct header){3, .generation = CHANNEL_TOKEN})));
  cr_assert(passes(row_with(ipv4, (struct header){6, .generation = CHANNEL_TOKEN})));
}

Test(untouched, random_datagrams) {
  struct random random = {1};
  uint8_t noise[1500];
  for (size_t size = 0; size < sizeof noise; size++) {
    for (size_t at = 0; at < size; at++)
      noise[at] = (uint8_t)random_word(&random);
    struct packet packet;
    packet_wrap(&packet, RANDOM_FROM(&random, envelopes), noise, size);
    cr_assert(passes(packet), "%zu bytes", size);
  }
}

static void assert_not_taken(struct header header, const uint32_t *words, size_t count) {
  struct packet packet;
  make_frame(&packet, ipv4, header, words, count);
  cr_assert(passes(packet) || run(&packet) == XDP_DROP, "type %d, %zu words", header.type, count);
}

Test(untouched, malformed_rows_change_nothing) {
  const uint32_t words[] = {FIRST_SEQ, 0, 1 | 1 << QUAD_SLOT, 1, 1000, 1, 2, 3, 4, 1000};
  for (size_t count = 0; count < COUNT_OF(words); count++)
    assert_not_taken(rows, words, count);
  /* Bits in the middle of a group. */
  assert_not_taken(rows, WORDS(FIRST_SEQ, 0, 1 | 2 << PAIR_SLOT, 1, 1000, 1, 2, 1000));
  assert_not_taken(rows, WORDS(FIRST_SEQ, 0, 1 | 1U << 31, 1, 1000, 1, 2, 3, 4, 1000));
  /* Had it moved the window, the first row would be stale. */
  assert_not_taken(rows, WORDS(FIRST_SEQ + 4 * WINDOW_SIZE, 0, 3, 1, 1000));
  assert_nothing_changed();
}

Test(untouched, malformed_requests_change_nothing) {
  struct header header = {FRAME_SWAP, .generation = LEASE_TOKEN, .epoch = 1};
  assert_not_taken(header, WORDS(0, CELLS));
  const uint32_t ranges[][3] = {{0, CELLS + 1, 1400}, {2, 2, 1400}, {3, 1, 1400}, {0, ~0U, 1400}};
  header.epoch = 0;
  for (size_t i = 0; i < COUNT_OF(ranges); i++) {
    const uint8_t types[] = {FRAME_SEED, FRAME_READ, FRAME_CLEAR};
    for (size_t kind = 0; kind < COUNT_OF(types); kind++) {
      header.type = types[kind];
      assert_not_taken(header, ranges[i], 3);
    }
  }
  assert_nothing_changed();
}
