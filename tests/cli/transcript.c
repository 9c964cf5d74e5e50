#include "transcript.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool write_batch(void *stream, const ask_batch *batch, struct failure *failure) {
  (void)failure;
  for (size_t i = 0; i < batch->count; i++) {
    size_t end = (size_t)batch->offsets[i] + batch->lengths[i];
    if (batch->lengths[i] > ASK_MAX_KEY_SIZE || end + SCAN_SLACK > batch->keys_size)
      abort();
    fwrite((const char *)batch->keys + batch->offsets[i], 1, batch->lengths[i], stream);
    fprintf(stream, "=%" PRId64 ";", batch->values ? batch->values[i] : 1);
  }
  return true;
}

struct transcript transcribe(const struct dialect *dialect, const struct scanner *scanner,
                             bool one_by_one, const void *input, size_t size) {
  struct transcript transcript = {0};
  FILE *stream = open_memstream(&transcript.text, &transcript.size);
  struct parser *parser = parser_open(dialect, scanner, write_batch, stream);
  uint8_t *data = malloc(size + SCAN_SLACK);
  if (!stream || !parser || !data)
    abort();
  memcpy(data, input, size);
  /* Slack that looks like records, so that reading it shows. */
  for (size_t i = 0; i < SCAN_SLACK; i++)
    data[size + i] = (uint8_t) "7\t7\n\""[i % 5];

  struct chunk chunk = {
      .data = data, .size = size, .format = dialect->format, .file = "in", .line = 1};
  struct failure failure;
  bool parsed = parser_find_columns(parser, &chunk, &failure);
  chunk.columns.plain &= !one_by_one;
  if (!parsed || !parser_read(parser, &chunk, &failure)) {
    rewind(stream);
    fputs(failure.text, stream);
  }
  fclose(stream);
  transcript.text[transcript.size] = '\0';
  parser_close(parser);
  free(data);
  return transcript;
}

bool all_paths_agree(const struct dialect *dialect, const void *input, size_t size) {
  static const char *const levels[] = {"portable", "avx2", "avx512"};
  struct transcript expected = transcribe(dialect, &scanner_portable, true, input, size);
  bool agree = true;
  for (size_t i = 0; i < sizeof levels / sizeof *levels; i++) {
    const struct scanner *scanner = scanner_find(levels[i]);
    if (!scanner)
      continue;
    struct transcript got = transcribe(dialect, scanner, false, input, size);
    agree &= got.size == expected.size && memcmp(got.text, expected.text, got.size) == 0;
    free(got.text);
  }
  free(expected.text);
  return agree;
}
