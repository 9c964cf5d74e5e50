/* Files into the record parsers. Three bytes pick the dialect; the rest is the file. */
#include "cli/transcript.h"
#include "fuzz/input.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A few inputs are repeated to pass the limits of a slice, a batch and a key. That is slow, so a
 * hash picks them, which their mutants do not inherit. */
enum { REPEATED_SIZE = ASK_MAX_KEY_SIZE + 100, ONE_REPEATED_IN = 128 };
enum { CHOICE_SIZE = 3 };

static struct dialect dialect_of(const uint8_t *bits) {
  static const enum format formats[] = {FORMAT_TSV, FORMAT_JSONL, FORMAT_CSV, FORMAT_WORDS};
  static const char delimiters[] = {0, ',', ';', '\t'};
  static const unsigned decimals[] = {0, 0, 2, ASK_MAX_DECIMALS};
  static const char *const times[] = {NULL, NULL, "1", "t"};
  static struct bad_records bad_records;
  enum format format = formats[bits[0] & 3];
  bool is_table = bits[1] & 16 && format != FORMAT_WORDS, is_summed = !(bits[1] & 32);
  return (struct dialect){
      .format = format,
      .delimiter = delimiters[bits[0] >> 2 & 3],
      .numbers = {decimals[bits[0] >> 4 & 3], .decimal_comma = bits[0] >> 6 & 1},
      .is_table = is_table,
      .keys = {"3", "1", is_table ? "k.1" : "k,2"},
      .key_count = bits[1] & 3,
      .values = {{bits[1] & 4 || is_table ? "2" : NULL, is_summed, .is_ordered = !is_summed},
                 {.name = "1",
                  .has_distinct_count = bits[2] & 16,
                  .given_type = bits[2] & 16 ? CELL_TEXT : CELL_UNKNOWN}},
      .value_count = (size_t) !(bits[0] >> 7) + is_table,
      .most_text_size = 1000,
      .header = bits[1] & 8,
      .date_order = (enum date_order)((bits[1] >> 6) % 3),
      .bad_records = bits[2] & 1 ? &bad_records : NULL,
      .time = format == FORMAT_WORDS ? NULL : times[bits[2] >> 1 & 3],
      .has_windows = bits[2] & 8,
  };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < CHOICE_SIZE)
    return 0;
  struct dialect dialect = dialect_of(data);
  static uint8_t made[REPEATED_SIZE];
  bool repeats = size > CHOICE_SIZE && XXH3_64bits(data, size) % ONE_REPEATED_IN == 0;
  /* Few mutants of nothing would get past a line's first brace. */
  bool is_member =
      !repeats && dialect.format == FORMAT_JSONL && data[2] & 32 && size < sizeof made / 2;
  data += CHOICE_SIZE;
  size -= CHOICE_SIZE;
  for (size_t at = 0; repeats && at < sizeof made; at += size)
    memcpy(made + at, data, MIN(size, sizeof made - at));
  if (is_member) {
    char *end = stpcpy((char *)made, "{\"t\":1,\"2\":3,\"k\":{\"1\":\"a\"},\"3\":");
    size = (size_t)(stpcpy(mempcpy(end, data, size), "}\n") - (char *)made);
  }
  REQUIRE(
      all_paths_agree(&dialect, repeats || is_member ? made : data, repeats ? sizeof made : size));
  return 0;
}
