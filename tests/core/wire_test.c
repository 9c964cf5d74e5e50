#include "core/wire/frame.h"
#include "core/wire/messages/message.h"
#include "support/random.h"

#include <criterion/criterion.h>

Test(wire, the_checksum_notices_any_one_or_two_flipped_bits) {
  uint8_t data[HEADER_SIZE + 48] = {0};
  frame_write_header(data, &(struct header){FRAME_ROWS, .generation = 5}, 48);
  frame_set_checksum(data);
  struct frame frame;
  cr_assert(frame_parse(&frame, data, sizeof data) && frame_checksum_holds(data));
  size_t unnoticed = 0;
  for (size_t first = 0; first < 8 * sizeof data; first++) {
    for (size_t second = first; second < 8 * sizeof data; second++) {
      uint8_t copy[sizeof data];
      memcpy(copy, data, sizeof copy);
      copy[first / 8] ^= 1 << first % 8;
      copy[second / 8] ^= (second != first) << second % 8;
      unnoticed += frame_parse(&frame, copy, sizeof copy) && frame_checksum_holds(copy);
    }
  }
  cr_assert_eq(unnoticed, 0);
}

Test(wire, the_checksum_is_of_fletchers_sums_at_every_size) {
  struct random random = {1};
  static uint8_t data[MAX_FRAME_SIZE];
  size_t wrong = 0;
  for (size_t at = 0; at < sizeof data; at += 4)
    store32(data + at, at % 12 ? (uint32_t)random_word(&random) : UINT32_MAX);
  for (size_t size = HEADER_SIZE; size <= sizeof data; size += 4) {
    frame_write_header(data, &(struct header){FRAME_ROWS, .generation = 5}, size - HEADER_SIZE);
    frame_set_checksum(data);
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t at = 0; at < size; at += 4)
      if (at != HEADER_SIZE - 4)
        sum_of_sums += sum += load32(data + at);
    wrong += load_be32(data + HEADER_SIZE - 4) != checksum_of_sums(sum, sum_of_sums);
  }
  cr_assert_eq(wrong, 0);
}

Test(wire, a_full_row_packs_back_to_itself) {
  struct random random = {1};
  struct geometry geometry = geometry_of(LAYOUT_WIDE);
  for (int i = 0; i < 1000; i++) {
    uint8_t packed[MAX_ROW_SIZE], full[FULL_ROW_SIZE], scratch[MAX_ROW_SIZE];
    for (size_t at = 0; at < sizeof packed; at++)
      packed[at] = (uint8_t)random_word(&random);
    store_be32(packed + ROW_BITMAP_AT, (uint32_t)random_word(&random) & geometry.all_heads);
    store_be32(packed + ROW_EPOCH_AT, row_epoch(packed));
    row_expand(full, packed, &geometry);
    struct frame frame = {.body = full, .body_size = sizeof full};
    cr_assert(row_compact(&frame, scratch, &geometry));
    cr_assert_eq(frame.body_size, row_size(&geometry, packed, packed + sizeof packed));
    cr_assert_arr_eq(frame.body, packed, frame.body_size);
  }
}

Test(wire, layouts_must_fill_the_row) {
  ask_layout layout;
  cr_assert(layout_parse(&layout, "0/0/8") && layout.quads == 8 && layout.cell_bits == 64);
  cr_assert(layout_parse(&layout, "paper") && layout.pairs == 8 && layout.cell_bits == 32);
  const char *const bad[] = {"", "16/8", "16/8/1", "16/8/0/", "288/0/0", "narrow"};
  for (size_t i = 0; i < COUNT_OF(bad); i++)
    cr_assert_not(layout_parse(&layout, bad[i]), "%s", bad[i]);
}

Test(message, may_be_neither_cut_nor_padded) {
  struct message join = {.type = MESSAGE_JOIN,
                         .session = 7,
                         .join = {.task = {"task", "run", 1, 2, .schema = schema_of(ASK_OP_SUM)},
                                  .rank = 9}},
                 got;
  uint8_t bytes[MAX_MESSAGE_SIZE] = {0};
  size_t size = message_encode(bytes, &join);
  for (size_t cut = 0; cut < size; cut++)
    cr_assert_not(message_decode(&got, bytes, cut));
  cr_assert_not(message_decode(&got, bytes, size + 1));
  cr_assert(message_decode(&got, bytes, size));
  cr_assert(got.session == 7 && got.join.rank == 9 && got.join.task.partitions == 2);
  cr_assert_str_eq(got.join.task.run, "run");
}
