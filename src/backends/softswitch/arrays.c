#include "backends/softswitch/arrays.h"

#include "core/agg/op.h"
#include "core/wire/slot_key.h"

bool arrays_init(struct arrays *arrays, const ask_lease *lease) {
  *arrays = (struct arrays){.geometry = geometry_of(lease->layout),
                            .op = lease->op,
                            .narrow = lease->layout.cell_bits == 32,
                            .ways = lease->layout.full_rows ? 1 : CELL_WAYS,
                            .cells = lease->cells};
  for (unsigned kind = 0; kind < WIDTHS; kind++) {
    arrays->strides[kind] = arrays->geometry.groups[kind] * ((4U << kind) + 8);
    arrays->line_size += arrays->strides[kind];
    if (!pages_reserve(&arrays->planes[kind], (size_t)arrays->cells * arrays->strides[kind]))
      return false;
  }
  return pages_reserve(&arrays->occupied, arrays->cells * sizeof(uint32_t));
}

void arrays_free(struct arrays *arrays) {
  for (unsigned kind = 0; kind < WIDTHS; kind++)
    pages_free(&arrays->planes[kind]);
  pages_free(&arrays->occupied);
}

/* A copy that stays in registers while cells are written. */
struct plane {
  uint8_t *at;
  size_t stride;
  unsigned first_slot, width;
};

SPECIALISED struct plane plane_of(const struct arrays *arrays, unsigned width) {
  return (struct plane){arrays->planes[width / 2].at, arrays->strides[width / 2],
                        width == 1 ? 0 : arrays->geometry.first_slot[width / 2], width};
}

SPECIALISED uint8_t *cell_at(struct plane plane, uint32_t index, unsigned slot) {
  return plane.at + index * plane.stride + (slot - plane.first_slot) * (4 + 8 / plane.width);
}

static inline uint32_t *occupied_at(const struct arrays *arrays, uint32_t index) {
  return (uint32_t *)arrays->occupied.at + index;
}

SPECIALISED const uint8_t *prefetch_groups(const struct arrays *arrays, const uint8_t *in,
                                           uint32_t bits, unsigned width) {
  for (; bits; bits &= bits - 1, in += 4 * width + 4) {
    uint32_t index = slot_key_cell(in, arrays->cells);
    /* All the cells that the key may try, which lie side by side in two cache lines at most. */
    struct plane plane = plane_of(arrays, width);
    unsigned set = (__builtin_ctz(bits) - plane.first_slot) & -(CELL_WAYS * width);
    const uint8_t *cell = cell_at(plane, index, plane.first_slot + set);
    __builtin_prefetch(occupied_at(arrays, index), 1);
    __builtin_prefetch(cell, 1);
    __builtin_prefetch(cell + CELL_WAYS * (4 * width + 8) - 1, 1);
  }
  return in;
}

size_t arrays_prefetch(const struct arrays *arrays, const uint8_t *row, const uint8_t *end) {
  /* Far from the end any row fits, and the walk gives its size for nothing. */
  if (end - row < MAX_ROW_SIZE && !row_size(&arrays->geometry, row, end))
    return 0;
  uint32_t bitmap = load_be32(row + ROW_BITMAP_AT);
  if (bitmap & ~arrays->geometry.all_heads)
    return 0;
  const uint32_t *heads = arrays->geometry.heads;
  const uint8_t *in = prefetch_groups(arrays, row + ROW_HEADER_SIZE, bitmap & heads[0], 1);
  in = prefetch_groups(arrays, in, bitmap & heads[1], 2);
  return (size_t)(prefetch_groups(arrays, in, bitmap & heads[2], 4) - row);
}

SPECIALISED bool holds_key(const uint8_t *cell, const uint8_t *key, unsigned width) {
  if (width == 1)
    return load32(cell) == load32(key);
  uint64_t difference = load64(cell) ^ load64(key);
  return (width == 2 ? difference : difference | (load64(cell + 8) ^ load64(key + 8))) == 0;
}

/* Another group of the key's set that holds it or is blank, or ROW_SLOTS. */
SPECIALISED unsigned find_other_way(const struct arrays *arrays, const uint8_t *key, uint32_t index,
                                    unsigned slot, unsigned width) {
  unsigned first = arrays->geometry.first_slot[width / 2], home = (slot - first) / width;
  for (unsigned way = 1; way < arrays->ways; way++) {
    if ((home ^ way) >= arrays->geometry.groups[width / 2])
      continue;
    slot = first + (home ^ way) * width;
    const uint8_t *cell = cell_at(plane_of(arrays, width), index, slot);
    if (holds_key(cell, key, width) || !load32(cell))
      return slot;
  }
  return ROW_SLOTS;
}

/* A group is claimed whole or not at all, which is what a pipeline gets by stopping at the first
 * array that misses. */
SPECIALISED bool aggregate_group(struct arrays *arrays, const uint8_t *in, unsigned slot,
                                 unsigned width) {
  uint32_t index = slot_key_cell(in, arrays->cells);
  uint8_t *cell = cell_at(plane_of(arrays, width), index, slot);
  if (!holds_key(cell, in, width) && load32(cell)) {
    if ((slot = find_other_way(arrays, in, index, slot, width)) == ROW_SLOTS)
      return false;
    cell = cell_at(plane_of(arrays, width), index, slot);
  }
  int64_t value = (int32_t)load_be32(in + 4 * width), total = value;
  if (!load32(cell)) {
    if (UNLIKELY(!load32(in)))
      return false;
    memcpy(cell, in, 4 * width);
    *occupied_at(arrays, index) |= 1U << slot;
  } else {
    total = (int64_t)load64(cell + 4 * width);
    if (!op_apply(arrays->op, &total, value))
      return false;
  }
  store64(cell + 4 * width, (uint64_t)(arrays->narrow ? (int32_t)total : total));
  return true;
}

/* Most tuples are for a sum whose key is in the first cell that it tries. */
SPECIALISED bool add_at_once(uint8_t *cell, const uint8_t *in, unsigned width) {
  int64_t total = (int64_t)load64(cell + 4 * width);
  if (!holds_key(cell, in, width) || !load32(in) ||
      !op_apply(ASK_OP_SUM, &total, (int32_t)load_be32(in + 4 * width)))
    return false;
  store64(cell + 4 * width, (uint64_t)total);
  return true;
}

struct progress {
  const uint8_t *in;
  uint8_t *left;
  uint32_t bitmap, missed;
};

SPECIALISED void aggregate_groups(struct arrays *arrays, struct progress *row, unsigned width) {
  uint32_t bits = row->bitmap & arrays->geometry.heads[width / 2], cells = arrays->cells;
  struct plane plane = plane_of(arrays, width);
  bool is_wide_sum = arrays->op == ASK_OP_SUM && !arrays->narrow;
  for (size_t size = 4 * width + 4; bits; bits &= bits - 1, row->in += size) {
    unsigned slot = __builtin_ctz(bits);
    uint8_t *cell = cell_at(plane, slot_key_cell(row->in, cells), slot);
    if (LIKELY(is_wide_sum && add_at_once(cell, row->in, width)) ||
        aggregate_group(arrays, row->in, slot, width))
      continue;
    row->missed |= 1U << slot;
    memcpy(row->left, row->in, size);
    row->left += size;
  }
}

uint32_t arrays_aggregate(struct arrays *arrays, const uint8_t *row, uint8_t **left) {
  struct progress progress = {row + ROW_HEADER_SIZE, *left, load_be32(row + ROW_BITMAP_AT), 0};
  aggregate_groups(arrays, &progress, 1);
  aggregate_groups(arrays, &progress, 2);
  aggregate_groups(arrays, &progress, 4);
  *left = progress.left;
  return progress.missed;
}

/* Sets *is_wide if a value does not fit 32 bits. */
SPECIALISED uint8_t *read_groups(const struct arrays *arrays, uint32_t index, uint8_t *out,
                                 uint32_t bits, unsigned width, unsigned value_size,
                                 bool *is_wide) {
  for (; bits; bits &= bits - 1, out += 4 * width + value_size) {
    const uint8_t *cell = cell_at(plane_of(arrays, width), index, __builtin_ctz(bits));
    int64_t value = (int64_t)load64(cell + 4 * width);
    memcpy(out, cell, 4 * width);
    *is_wide |= value != (int32_t)value;
    if (value_size == 4)
      store_be32(out + 4 * width, (uint32_t)value);
    else
      store_be64(out + 4 * width, (uint64_t)value);
  }
  return out;
}

/* With 32-bit values, it stops before a line that has a wider one, and returns true. */
SPECIALISED bool read_lines(const struct arrays *arrays, struct reading *reading, uint32_t end,
                            uint8_t *out, size_t room, size_t *size_if_wide) {
  const uint32_t *heads = arrays->geometry.heads;
  unsigned value_size = reading->value_size;
  for (; reading->next < end && reading->size + 4 + arrays->line_size <= room; reading->next++) {
    uint32_t line = reading->next, bitmap = *occupied_at(arrays, line);
    if (!bitmap)
      continue;
    bool is_wide = false;
    uint8_t *at = out + reading->size;
    store_be32(at, bitmap);
    at = read_groups(arrays, line, at + 4, bitmap & heads[0], 1, value_size, &is_wide);
    at = read_groups(arrays, line, at, bitmap & heads[1], 2, value_size, &is_wide);
    at = read_groups(arrays, line, at, bitmap & heads[2], 4, value_size, &is_wide);
    if (is_wide && value_size == 4)
      return true;
    *size_if_wide += (size_t)(at - out) - reading->size + 4 * count_bits(bitmap);
    reading->size = (size_t)(at - out);
  }
  return false;
}

struct reading arrays_read(const struct arrays *arrays, uint32_t first, uint32_t end, uint8_t *out,
                           size_t room) {
  struct reading narrow = {first, 4, 0}, wide = {first, 8, 0};
  size_t size_if_wide = 0;
  /* Starting again pays only if the wide line will then fit. */
  if (!read_lines(arrays, &narrow, end, out, room, &size_if_wide) ||
      size_if_wide + 4 + arrays->line_size > room)
    return narrow;
  read_lines(arrays, &wide, end, out, room, &size_if_wide);
  return wide;
}

void arrays_drain_full_row(struct arrays *arrays, uint8_t type, uint8_t *row) {
  for (uint32_t bits = arrays->geometry.all_heads; bits; bits &= bits - 1) {
    unsigned slot = __builtin_ctz(bits), width = geometry_width_at(&arrays->geometry, slot);
    uint32_t index = slot_key_cell(row + full_row_key_at(slot), arrays->cells);
    uint8_t *cell = cell_at(plane_of(arrays, width), index, slot);
    if (type == FRAME_READ) {
      for (unsigned part = 0; part < width; part++)
        memcpy(row + full_row_value_at(slot + part), cell + 4 * part, 4);
    } else if (type == FRAME_READ_VALUES) {
      store_be32(row + full_row_value_at(slot + width - 1), (uint32_t)load64(cell + 4 * width));
    } else {
      memset(cell, 0, 4 * width + 8);
      *occupied_at(arrays, index) &= ~(1U << slot);
    }
  }
}

void arrays_clear(struct arrays *arrays, uint32_t first, uint32_t end) {
  for (uint32_t index = first; index < end; index++) {
    if (!*occupied_at(arrays, index))
      continue;
    for (unsigned kind = 0; kind < WIDTHS; kind++) {
      size_t stride = arrays->strides[kind];
      if (*occupied_at(arrays, index) & arrays->geometry.heads[kind])
        memset((uint8_t *)arrays->planes[kind].at + index * stride, 0, stride);
    }
    *occupied_at(arrays, index) = 0;
  }
}
