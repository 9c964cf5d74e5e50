#include "conform/moves.h"

#include "backends/softswitch/arrays.h"

/* Leaves the reference room to put into one reply whatever a live switch can. */
enum { LARGEST_REPLY = MAX_FRAME_SIZE - 2 * MAX_LINE_SIZE };

uint32_t usual_cell(const struct trial_lease *lease, unsigned which) {
  static const uint32_t cells[USUAL_CELLS] = {0,        0xFFFFFF, 1,        0x555555,
                                              0xAAAAAA, 0x0F0F0F, 0x333333, 0xFFFF80};
  return cells[which % USUAL_CELLS] & (lease->terms.cells - 1);
}

void row_put(struct row *row, const struct trial_lease *lease, unsigned slot, uint32_t cell,
             uint32_t value) {
  unsigned last = slot + geometry_width_at(&lease->trial->geometry, slot) - 1;
  for (unsigned part = slot; part <= last; part++) {
    uint32_t key = (0x60 + part) << 24 | 0x5A5A5A;
    store_be32(row->bytes + full_row_key_at(part),
               part == slot ? (key & -lease->terms.cells) | cell : key);
  }
  store_be32(row->bytes + full_row_value_at(last), value);
  store_be32(row->bytes + ROW_BITMAP_AT, load_be32(row->bytes + ROW_BITMAP_AT) | 1U << slot);
}

void row_flip(struct row *row, const struct trial_lease *lease, unsigned slot, unsigned bit) {
  bool names_cell =
      (lease->trial->geometry.all_heads >> slot & 1) && 1U << bit < lease->terms.cells;
  uint8_t *key = row->bytes + full_row_key_at(slot);
  uint32_t flipped = load_be32(key) ^ (names_cell ? lease->terms.cells : 1U << bit);
  if (load32(key) && flipped)
    store_be32(key, flipped);
}

struct row row_with(const struct trial_lease *lease, uint32_t groups, uint32_t cell,
                    uint32_t value) {
  struct row row = {0};
  store_be32(row.bytes + ROW_EPOCH_AT, lease->epoch);
  for (groups &= lease->trial->geometry.all_heads; groups; groups &= groups - 1)
    row_put(&row, lease, __builtin_ctz(groups), cell, value + __builtin_ctz(groups));
  return row;
}

struct row next_row(struct trial_channel *channel, uint32_t groups, uint32_t cell, uint32_t value) {
  struct row row = row_with(channel->lease, groups, cell, value);
  store_be32(row.bytes + ROW_SEQ_AT, channel->next_seq++);
  return row;
}

/* A row whose epoch names a form keeps the groups and the bytes of values that fit it. */
static size_t pack(const struct trial *trial, struct row row, uint8_t *out) {
  struct row_form form = row_form_of(&trial->geometry, row.bytes);
  memcpy(out, row.bytes, ROW_BITMAP_AT);
  uint8_t *end = out + ROW_HEADER_SIZE;
  uint32_t bitmap = 0;
  for (uint32_t bits = load_be32(row.bytes + ROW_BITMAP_AT); bits; bits &= bits - 1) {
    unsigned slot = __builtin_ctz(bits), width = geometry_width_at(&trial->geometry, slot);
    unsigned place = form.is_uniform ? count_bits(bitmap) * width : slot;
    if (place >= ROW_SLOTS || !(form.geometry->heads[width / 2] >> place & 1))
      continue;
    bitmap |= 1U << place;
    for (unsigned part = 0; part < width; part++)
      end = mempcpy(end, row.bytes + full_row_key_at(slot + part), 4);
    end =
        mempcpy(end, row.bytes + full_row_key_at(slot + width) - form.value_size, form.value_size);
  }
  store_be32(out + ROW_BITMAP_AT, bitmap);
  return (size_t)(end - out);
}

void send_rows_as(struct trial *trial, struct header header, const struct row *rows, size_t count) {
  header.type = trial->layout.full_rows ? FRAME_FULL_ROW : FRAME_ROWS;
  for (const struct row *end = rows + count; rows < end && trial_goes_on(trial);) {
    if (trial->layout.full_rows) {
      trial_exchange(trial, header, rows++->bytes, FULL_ROW_SIZE);
      continue;
    }
    uint8_t body[MAX_FRAME_SIZE + MAX_ROW_SIZE];
    size_t size = 0;
    for (size_t taken = 0; rows < end && taken < MOST_ROWS_A_FRAME; taken++, rows++) {
      size_t grown = size + pack(trial, *rows, body + size);
      if (HEADER_SIZE + grown > trial->path.frame_limit)
        break;
      size = grown;
    }
    while (size % 4)
      body[size++] = 0;
    trial_exchange(trial, header, body, size);
  }
}

void send_rows(struct trial_channel *channel, const struct row *rows, size_t count) {
  send_rows_as(channel->lease->trial, header_of_channel(channel, 0), rows, count);
}

void send_row(struct trial_channel *channel, struct row row) {
  send_rows(channel, &row, 1);
}

void send_to_relay(struct trial_channel *channel, uint8_t type, uint8_t flags, size_t size) {
  if (!trial_goes_on(channel->lease->trial))
    return;
  uint8_t body[MAX_FRAME_SIZE];
  for (size_t at = 0; at < size - HEADER_SIZE; at++)
    body[at] = (uint8_t)(at + type);
  /* It begins like the channel's next row, which would show if the switch took it for one. */
  store_be32(body, channel->next_seq);
  struct header header = header_of_channel(channel, type);
  header.flags = flags;
  trial_exchange(channel->lease->trial, header, body, size - HEADER_SIZE);
}

static void write_range(const struct trial *trial, uint8_t *range, uint32_t first, uint32_t end) {
  store_be32(range, first);
  store_be32(range + 4, end);
  store_be32(range + 8, (uint32_t)MIN(trial->path.frame_limit, LARGEST_REPLY));
}

/* As a drain does it: the values are asked for by the keys that the read gave. */
static void read_values(struct trial *trial, struct header header, uint8_t *row) {
  uint32_t occupied = 0;
  for (unsigned slot = 0; slot < ROW_SLOTS; slot++) {
    uint32_t key = load_be32(trial->reply + full_row_value_at(slot));
    store_be32(row + full_row_key_at(slot), key);
    occupied |= (uint32_t)(key != 0) << slot;
  }
  store_be32(row + ROW_BITMAP_AT, occupied & trial->geometry.all_heads);
  header.type = FRAME_READ_VALUES;
  if (occupied)
    trial_exchange(trial, header, row, FULL_ROW_SIZE);
}

uint32_t request_as(struct trial_lease *lease, struct header header, uint32_t first, uint32_t end) {
  struct trial *trial = lease->trial;
  uint8_t body[FULL_ROW_SIZE] = {0};
  if (!trial->layout.full_rows || header.type == FRAME_SWAP) {
    write_range(trial, body, first, end);
    trial_exchange(trial, header, body, RANGE_SIZE);
    return load_be32(trial->reply + 4);
  }
  store_be32(body + ROW_SEQ_AT, first);
  for (unsigned slot = 0; slot < ROW_SLOTS; slot++)
    store_be32(body + full_row_key_at(slot), first);
  trial_exchange(trial, header, body, FULL_ROW_SIZE);
  if (header.type == FRAME_READ && trial->expected.count)
    read_values(trial, header, body);
  return first + 1;
}

void request(struct trial_lease *lease, uint8_t type, int ahead, uint32_t cell) {
  struct header header = header_of_lease(lease, type);
  header.epoch += (uint32_t)ahead;
  request_as(lease, header, cell, type == FRAME_SWAP ? lease->terms.cells : cell + 1);
}

void send_seed(struct trial_lease *lease, int ahead, uint32_t cell, struct row row) {
  struct trial *trial = lease->trial;
  struct header header = header_of_lease(lease, FRAME_SEED);
  header.epoch += (uint32_t)ahead;
  int32_t neutral = lease->op == ASK_OP_MIN ? INT32_MAX : lease->op == ASK_OP_MAX ? INT32_MIN : 0;
  for (uint32_t bits = load_be32(row.bytes + ROW_BITMAP_AT); bits; bits &= bits - 1) {
    unsigned slot = __builtin_ctz(bits);
    store_be32(row.bytes + full_row_value_at(slot + geometry_width_at(&trial->geometry, slot) - 1),
               (uint32_t)neutral);
  }
  store_be32(row.bytes + ROW_SEQ_AT, trial->layout.full_rows ? cell : 0);
  store_be32(row.bytes + ROW_EPOCH_AT, 0);
  uint8_t body[RANGE_SIZE + MAX_ROW_SIZE];
  write_range(trial, body, cell, cell + 1);
  if (trial->layout.full_rows)
    trial_exchange(trial, header, row.bytes, FULL_ROW_SIZE);
  else
    trial_exchange(trial, header, body, RANGE_SIZE + pack(trial, row, body + RANGE_SIZE));
}

void swap_copies(struct trial_lease *lease) {
  lease->epoch++;
  request(lease, FRAME_SWAP, 0, 0);
}

void sweep_all(struct trial_lease *lease, uint8_t type) {
  for (uint32_t cell = 0; cell < lease->terms.cells && trial_goes_on(lease->trial);)
    cell = request_as(lease, header_of_lease(lease, type), cell, lease->terms.cells);
}

void sweep_usual(struct trial_lease *lease, uint8_t type) {
  for (unsigned which = 0; which < USUAL_CELLS; which++)
    request(lease, type, 0, usual_cell(lease, which));
}

void drain_usual(struct trial_lease *lease) {
  swap_copies(lease);
  sweep_usual(lease, FRAME_READ);
  sweep_usual(lease, FRAME_CLEAR);
}
