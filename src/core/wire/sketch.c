#include "core/wire/sketch.h"

#include "core/wire/block.h"

static inline uint8_t *write_varint(uint8_t *out, uint64_t number) {
  for (; number >= 0x80; number >>= 7)
    *out++ = (uint8_t)(number | 0x80);
  *out = (uint8_t)number;
  return out + 1;
}

/* 0 if it is cut short, or has more bits than a count. */
static inline uint64_t read_varint(struct value from, size_t *at) {
  uint64_t number = 0;
  for (unsigned shift = 0; shift < TALLY_COUNT_BITS && *at < from.size; shift += 7) {
    uint8_t byte = from.bytes[(*at)++];
    number |= (uint64_t)(byte & 0x7F) << shift;
    if (byte < 0x80)
      return number;
  }
  return 0;
}

uint64_t tally_next(struct tally_reader *reader) {
  size_t at = reader->at;
  if (at == reader->histogram.size)
    return 0;
  if (reader->histogram.form == FORM_TALLIES) {
    reader->at += sizeof(uint64_t);
    return load64(reader->histogram.bytes + at);
  }
  uint64_t gap = read_varint(reader->histogram, &at), count = read_varint(reader->histogram, &at);
  if (!gap || !count || gap > BUCKET_NAN - reader->bucket)
    return 0;
  reader->at = at;
  reader->bucket += (uint32_t)gap;
  return tally_of(reader->bucket, count);
}

size_t schema_most_buckets(const struct schema *schema) {
  enum { MOST_HEAD = 5, MOST_NUMBER_SIZE = MOST_HEAD + 2 + MOST_LIMBS * sizeof(int64_t) };
  size_t taken = 3 + ASK_MAX_KEY_SIZE, histograms = 0;
  bool has_extremes = false;
  for (size_t i = 0; i < schema->words; i++) {
    ask_op op = schema->ops[i];
    histograms += op == OP_HISTOGRAM;
    has_extremes |= op == ASK_OP_MIN || op == ASK_OP_MAX;
    taken += op == OP_HISTOGRAM   ? 2 + PACKING_EXCESS + BUCKETS_NEAR_ZERO * sizeof(uint64_t)
             : op == OP_DISTINCT  ? 2 + REGISTERS
             : op == ASK_OP_COUNT ? 1 + sizeof(int64_t)
                                  : MOST_NUMBER_SIZE;
  }
  taken += has_extremes ? MOST_VALUE_BYTES : 0;
  if (taken > MAX_BLOCK_SIZE)
    return 0;
  return histograms ? (MAX_BLOCK_SIZE - taken) / histograms / sizeof(uint64_t) : FEWEST_BUCKETS;
}

bool schema_suits_sketches(const struct schema *schema) {
  return schema->is_table && !op_is_sketch(schema->ops[0]) &&
         schema_most_buckets(schema) >= FEWEST_BUCKETS;
}

uint8_t *sketch_write(uint8_t *out, struct value sketch) {
  uint8_t *end = out + 2;
  if (sketch.form == FORM_TALLIES) {
    uint32_t last = 0;
    for (size_t at = 0; at < sketch.size; at += sizeof(uint64_t)) {
      uint64_t tally = load64(sketch.bytes + at);
      end = write_varint(write_varint(end, tally_bucket(tally) - last), tally_count(tally));
      last = tally_bucket(tally);
    }
  } else {
    end = copy_bytes(end, sketch.bytes, sketch.size);
  }
  store16(out, (uint16_t)(end - out - 2));
  return end;
}

static bool has_valid_tallies(struct value sketch) {
  struct tally_reader reader = {.histogram = sketch};
  while (tally_next(&reader))
    continue;
  return reader.at == sketch.size;
}

static bool has_valid_marks(struct value sketch) {
  if (sketch.size % sizeof(uint32_t) || sketch.size > MOST_MARKS * sizeof(uint32_t))
    return false;
  uint32_t last = 0;
  for (size_t at = 0; at < sketch.size; at += sizeof last) {
    uint32_t mark = load32(sketch.bytes + at);
    if (mark <= last || !mark_rank(mark) || mark_rank(mark) > MOST_MARK_RANK)
      return false;
    last = mark;
  }
  return true;
}

static bool has_valid_registers(struct value sketch) {
  uint8_t highest = 0;
  for (size_t i = 0; i < REGISTERS; i++)
    highest = MAX(highest, sketch.bytes[i]);
  return highest && highest <= MOST_REGISTER_RANK;
}

const uint8_t *sketch_read(const uint8_t *in, const uint8_t *end, ask_op op, struct value *sketch) {
  uint16_t size = load16(in);
  if (2 + size > end - in)
    return NULL;
  *sketch = value_of_form(FORM_NULL);
  if (!size)
    return in + 2;
  *sketch = value_of_bytes(in + 2, size);
  sketch->form = op == OP_HISTOGRAM  ? FORM_PACKED_TALLIES
                 : size == REGISTERS ? FORM_REGISTERS
                                     : FORM_MARKS;
  bool is_valid = op == OP_HISTOGRAM  ? has_valid_tallies(*sketch)
                  : size == REGISTERS ? has_valid_registers(*sketch)
                                      : has_valid_marks(*sketch);
  return is_valid ? in + 2 + size : NULL;
}
