/* What the program makes of live frames, in every kind of envelope. */
#include "xdp/device.h"

#include <criterion/criterion.h>

static const struct envelope envelopes[] = {
    {0},
    {.tags = 1},
    {.tags = 2, .traffic_class = 0xB8},
    {.is_ipv6 = true},
    {.tags = 1, .is_ipv6 = true, .traffic_class = 0xB8},
    {.tags = 2, .is_ipv6 = true},
};
static const struct header rows = {FRAME_ROWS, .generation = CHANNEL_TOKEN, .offered = 77};
static struct envelope envelope;
static struct packet packet;
static uint32_t seq = FIRST_SEQ, epoch;

#define OTHER_EPOCH (epoch | 1U << 31)
#define EACH_ENVELOPE                                                                              \
  for (size_t n = 0; n < COUNT_OF(envelopes) && (envelope = envelopes[n], 1); n++)
#define ROWS(...) make_frame(&packet, envelope, rows, WORDS(__VA_ARGS__))

static void set_up(void) {
  open_device(ASK_OP_SUM, CELLS);
}

TestSuite(changed, .init = set_up, .fini = close_device);

static struct frame comes_out(enum xdp_action verdict, uint8_t type) {
  cr_assert_eq(run(&packet), verdict);
  struct envelope expected = envelope;
  expected.is_reversed = verdict == XDP_TX;
  assert_wrapped(&packet, expected);
  struct frame frame = stamped_frame(&packet, envelope);
  cr_assert(frame.header.type == type && frame.header.epoch == epoch);
  return frame;
}

static void assert_body(struct frame frame, const uint32_t *words, size_t count) {
  cr_assert_eq(frame.body_size, 4 * count, "%zu bytes", frame.body_size);
  for (size_t i = 0; i < count; i++)
    cr_assert_eq(load_be32(frame.body + 4 * i), words[i], "word %zu is %#x, not %#x", i,
                 load_be32(frame.body + 4 * i), words[i]);
}

static void assert_acknowledged(const uint32_t *words, size_t count) {
  struct frame ack = comes_out(XDP_TX, FRAME_ROWS_ACK);
  cr_assert_eq(ack.header.flags, FLAG_STAMPED | FLAG_ABSORBED);
  cr_assert(ack.header.generation == CHANNEL_TOKEN && ack.header.offered == rows.offered);
  assert_body(ack, words, count);
}

static void assert_forwarded(const uint32_t *words, size_t count) {
  struct frame frame = comes_out(XDP_PASS, FRAME_ROWS);
  cr_assert(frame.header.flags == FLAG_STAMPED && frame.header.offered == rows.offered);
  assert_body(frame, words, count);
}

static int64_t drained(void) {
  return drain_sum(++epoch);
}

/* Takes cell 1 of the first four singles, so that 5 finds no room there. */
static void crowd_out_key_5(void) {
  ROWS(seq, epoch, 0xF, 0x11, 0, 0x21, 0, 0x31, 0, 0x41, 0);
  assert_acknowledged(WORDS(seq++, 1));
}

Test(changed, absorbed_rows_are_acknowledged_from_the_hook) {
  EACH_ENVELOPE {
    ROWS(seq, epoch, 1, 1, 10, seq + 1, epoch, 1 << PAIR_SLOT, 1, 2, 200, seq + 2, epoch,
         1 | 1 << QUAD_SLOT, 1, (uint32_t)-3, 1, 2, 3, 4, 4000);
    assert_acknowledged(WORDS(seq, 7));
    seq += 3;
    cr_assert_eq(drained(), 4207);
  }
}

Test(changed, a_mixed_datagram_goes_on_with_what_is_left_and_a_run) {
  EACH_ENVELOPE {
    crowd_out_key_5();
    for (int repeat = 0; repeat < 2; repeat++) {
      ROWS(seq, epoch, 1, 2, 1, seq + 1, epoch, 0x11, 5, 20, 2, 300, seq + 2, epoch, 1, 2, 4000);
      assert_forwarded(WORDS(seq + 1, epoch, 1, 5, 20, seq, 5, 0));
    }
    seq += 3;
    cr_assert_eq(drained(), 4301);
  }
}

Test(changed, rows_that_find_no_room_or_are_of_another_epoch_go_on_whole) {
  EACH_ENVELOPE {
    crowd_out_key_5();
    const uint32_t words[] = {seq, epoch, 1,       5,           1, seq + 1, epoch + 1, 1,
                              2,   20,    seq + 2, OTHER_EPOCH, 1, 2,       300};
    make_frame(&packet, envelope, rows, words, COUNT_OF(words));
    assert_forwarded(words, COUNT_OF(words));
    seq += 3;
    cr_assert_eq(drained(), 0);
  }
}

Test(changed, a_datagram_of_the_most_rows_is_absorbed_whole) {
  enum { COUNT = MOST_WORDS / 5 };
  uint32_t words[COUNT][5];
  for (uint32_t i = 0; i < COUNT; i++)
    memcpy(words[i], (uint32_t[]){seq + i, epoch, 1, 1, i}, sizeof words[i]);
  make_frame(&packet, envelope, rows, (const uint32_t *)words, 5 * (size_t)COUNT);
  assert_acknowledged(WORDS(seq, ~0U, seq + 32, ~0U, seq + 64, ~0U, seq + 96, 0xF));
  cr_assert_eq(drained(), COUNT * (COUNT - 1) / 2);
}

Test(changed, a_stale_row_is_dropped) {
  for (uint32_t i = 0; i <= WINDOW_SIZE; i++) {
    ROWS(seq + i, epoch, 1, 1, 1);
    assert_acknowledged(WORDS(seq + i, 1));
  }
  ROWS(seq, epoch, 1, 1, 1);
  cr_assert_eq(run(&packet), XDP_DROP);
  cr_assert_eq(drained(), WINDOW_SIZE + 1);
}

Test(changed, padding_of_the_link_or_of_the_datagram_is_not_taken_for_rows) {
  EACH_ENVELOPE {
    for (size_t padding = 1; padding <= 24; padding++) {
      for (int is_inside = 0; is_inside < 2; is_inside++) {
        ROWS(seq, padding % 2 ? epoch : OTHER_EPOCH, 1, 1, 1);
        struct packet plain = packet;
        memset(plain.data + plain.size, 1, padding);
        plain.size += padding;
        packet = plain;
        if (is_inside)
          packet_wrap(&packet, envelope, plain.data + payload_at(envelope),
                      plain.size - payload_at(envelope));
        if (padding % 2)
          assert_acknowledged(WORDS(seq, 1));
        else
          assert_forwarded(WORDS(seq, OTHER_EPOCH, 1, 1, 1));
        seq++;
      }
    }
    cr_assert_eq(drained(), 24);
  }
}

Test(changed, a_congestion_mark_is_echoed_to_the_sender_and_kept_for_the_receiver) {
  EACH_ENVELOPE {
    for (int ecn = 0; ecn <= ECN_CONGESTED; ecn++) {
      envelope.traffic_class = (envelope.traffic_class & ~3) | ecn;
      ROWS(seq++, OTHER_EPOCH, 1, 1, 1);
      comes_out(XDP_PASS, FRAME_ROWS);

      ROWS(seq++, epoch, 1, 1, 1);
      cr_assert_eq(run(&packet), XDP_TX);
      uint8_t flags = stamped_frame(&packet, envelope).header.flags;
      cr_assert_eq((flags & FLAG_CONGESTED) != 0, ecn == ECN_CONGESTED);
      struct envelope back = envelope;
      back.is_reversed = true;
      assert_wrapped(&packet, back);
    }
  }
}

Test(changed, other_frames_of_a_channel_are_stamped_and_go_on) {
  uint32_t words[MOST_WORDS];
  for (uint32_t i = 0; i < MOST_WORDS; i++)
    words[i] = 0x9E3779B9 * i;
  EACH_ENVELOPE {
    for (const uint8_t *each = (const uint8_t[]){FRAME_PROBE, FRAME_ROWS_ACK, FRAME_PROBE_ACK, 0};
         *each; each++) {
      uint8_t type = *each;
      for (size_t count = 2; count <= MOST_WORDS; count += count < 44 ? 1 : 92) {
        make_frame(&packet, envelope, (struct header){type, .generation = CHANNEL_TOKEN}, words,
                   count);
        assert_body(comes_out(XDP_PASS, type), words, count);
      }
    }
  }
}

Test(changed, a_larger_probe_than_the_program_takes_is_dropped) {
  const uint32_t words[MOST_WORDS + 1] = {0};
  make_frame(&packet, envelope, (struct header){FRAME_PROBE, .generation = CHANNEL_TOKEN}, words,
             COUNT_OF(words));
  cr_assert_eq(run(&packet), XDP_DROP);
}

Test(changed, a_damaged_ipv4_header_stays_damaged) {
  crowd_out_key_5();
  ROWS(seq, epoch, 0x11, 5, 1, 2, 1);
  uint8_t *time_to_live = packet.data + ip_at(envelope) + 8;
  *time_to_live ^= 1;
  cr_assert_eq(run(&packet), XDP_PASS);
  *time_to_live ^= 1;
  assert_wrapped(&packet, envelope);
  assert_body(stamped_frame(&packet, envelope), WORDS(seq, epoch, 1, 5, 1));
}

Test(changed, a_sum_past_32_bits_is_read_whole) {
  ROWS(seq, epoch, 1, 1, 5, seq + 1, epoch, 1, 2, INT32_MAX, seq + 2, epoch, 1, 2, 1);
  assert_acknowledged(WORDS(seq, 7));
  cr_assert_eq(drained(), INT64_C(6) + INT32_MAX);
}

Test(changed, a_read_grows_the_packet_and_turns_it_round) {
  EACH_ENVELOPE {
    ROWS(seq++, epoch, 1 | 1 << QUAD_SLOT, 2, (uint32_t)-1, 3, 4, 5, 6, 7);
    comes_out(XDP_TX, FRAME_ROWS_ACK);
    epoch++;
    for (uint8_t type = FRAME_SWAP; type <= FRAME_CLEAR; type++) {
      make_frame(&packet, envelope,
                 (struct header){type, .generation = LEASE_TOKEN, .epoch = epoch},
                 WORDS(0, CELLS, 1400));
      struct frame reply = comes_out(XDP_TX, type);
      if (type == FRAME_READ)
        assert_body(reply, WORDS(0, CELLS, 4, 1, 2, ~0U, 1 << QUAD_SLOT, 3, 4, 5, 6, 7));
    }
  }
}

Test(changed, a_udp_checksum_that_comes_to_zero_is_sent_as_ones) {
  for (uint32_t value = 0; value < 1 << 22; value++) {
    ROWS(seq++, OTHER_EPOCH, 1, 1, value);
    comes_out(XDP_PASS, FRAME_ROWS);
    if (memcmp(packet.data + udp_at(envelope) + 6, "\xFF\xFF", 2) == 0)
      return;
  }
  cr_assert_fail("no checksum came to zero");
}

static uint8_t *udp_checksum(void) {
  return packet.data + udp_at(envelope) + 6;
}

static bool looks_unfinished(void) {
  return load_be16(udp_checksum()) == unfinished_checksum(&packet, envelope);
}

static void make_rows_whose_whole_checksum_looks_unfinished(void) {
  uint32_t value = 0;
  do
    ROWS(seq, OTHER_EPOCH, 1, 1, value++);
  while (!looks_unfinished());
  seq++;
}

Test(changed, a_udp_checksum_that_reads_both_ways_is_taken_as_the_senders_last_was) {
  EACH_ENVELOPE {
    ROWS(seq++, OTHER_EPOCH, 1, 1, 1);
    store_be16(udp_checksum(), unfinished_checksum(&packet, envelope));
    cr_assert(run(&packet) == XDP_PASS && looks_unfinished());
    struct header ack = {FRAME_ROWS_ACK, .generation = CHANNEL_TOKEN};
    make_frame(&packet, envelope, ack, WORDS(seq - 1, 1));
    comes_out(XDP_PASS, FRAME_ROWS_ACK);
    make_rows_whose_whole_checksum_looks_unfinished();
    cr_assert(run(&packet) == XDP_PASS && looks_unfinished());

    ROWS(seq++, OTHER_EPOCH, 1, 1, 1);
    comes_out(XDP_PASS, FRAME_ROWS);
    make_rows_whose_whole_checksum_looks_unfinished();
    comes_out(XDP_PASS, FRAME_ROWS);
  }
}
