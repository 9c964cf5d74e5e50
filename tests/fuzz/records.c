/* Files into the record parsers. Two bytes pick the dialect; the rest is the file. */
#include "cli/transcript.h"
#include "fuzz/input.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* A few inputs are repeated to pass the limits of a slice, a batch and a key. That is slow, so a
 * hash picks them, which their mutants do not inherit. */
enum { REPEATED_SIZE = ASK_MAX_KEY_SIZE + 100, ONE_REPEATED_IN = 128 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const enum format formats[] = {FORMAT_TSV, FORMAT_TSV, FORMAT_CSV, FORMAT_WORDS};
  static const char delimiters[] = {0, ',', ';', '\t'};
  static const unsigned decimals[] = {0, 0, 2, ASK_MAX_DECIMALS};
  static const char *const keys[] = {"3", "1", "k,2"};
  if (size < 2)
    return 0;
  struct dialect dialect = {
      .format = formats[data[0] & 3],
      .delimiter = delimiters[data[0] >> 2 & 3],
      .numbers = {decimals[data[0] >> 4 & 3], data[0] >> 6 & 1},
      .counting = data[0] >> 7,
      .keys = keys,
      .key_count = data[1] & 3,
      .value = data[1] & 4 ? "2" : NULL,
      .header = data[1] & 8,
  };
  static uint8_t repeated[REPEATED_SIZE];
  bool repeats = size > 2 && XXH3_64bits(data, size) % ONE_REPEATED_IN == 0;
  for (size_t at = 0; repeats && at < sizeof repeated; at += size - 2)
    memcpy(repeated + at, data + 2, MIN(size - 2, sizeof repeated - at));
  REQUIRE(repeats ? all_paths_agree(&dialect, repeated, sizeof repeated)
                  : all_paths_agree(&dialect, data + 2, size - 2));
  return 0;
}
