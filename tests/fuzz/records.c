/* Files into the record parsers. Two bytes pick the dialect; the rest is the file. */
#include "cli/transcript.h"
#include "fuzz/input.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A few inputs are repeated to pass the limits of a slice, a batch and a key. That is slow, so a
 * hash picks them, which their mutants do not inherit. */
enum { REPEATED_SIZE = ASK_MAX_KEY_SIZE + 100, ONE_REPEATED_IN = 128 };

static struct dialect dialect_of(const uint8_t *bits) {
  static const enum format formats[] = {FORMAT_TSV, FORMAT_JSONL, FORMAT_CSV, FORMAT_WORDS};
  static const char delimiters[] = {0, ',', ';', '\t'};
  static const unsigned decimals[] = {0, 0, 2, ASK_MAX_DECIMALS};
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
                 {.name = "1"}},
      .value_count = (size_t) !(bits[0] >> 7) + is_table,
      .most_text_size = 1000,
      .header = bits[1] & 8,
      .date_order = (enum date_order)((bits[1] >> 6) % 3),
  };
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < 2)
    return 0;
  struct dialect dialect = dialect_of(data);
  static uint8_t repeated[REPEATED_SIZE];
  bool repeats = size > 2 && XXH3_64bits(data, size) % ONE_REPEATED_IN == 0;
  for (size_t at = 0; repeats && at < sizeof repeated; at += size - 2)
    memcpy(repeated + at, data + 2, MIN(size - 2, sizeof repeated - at));
  REQUIRE(repeats ? all_paths_agree(&dialect, repeated, sizeof repeated)
                  : all_paths_agree(&dialect, data + 2, size - 2));
  return 0;
}
