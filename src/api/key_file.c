#include "api/key_file.h"

#include "io/net.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

enum { SHORTEST_SECRET = 16, LONGEST_KEY_FILE = 4096 };

int secret_take(struct secret *secret, const void *bytes, size_t size, const char *source,
                struct failure *failure) {
  if (size < SHORTEST_SECRET)
    return fail(failure, ASK_ERROR_USAGE,
                "%s holds %zu bytes, and a secret needs at least %d; `ask keygen` writes one",
                source, size, SHORTEST_SECRET);
  secret_set(secret, bytes, size);
  return ASK_OK;
}

/* Editors differ in what they put around a line, and the secret must not. */
int key_file_read(struct secret *secret, const char *path, struct failure *failure) {
  uint8_t text[LONGEST_KEY_FILE + 1];
  FILE *file = fopen(path, "re");
  size_t end = file ? fread(text, 1, sizeof text, file) : 0;
  if (!file || ferror(file))
    fail(failure, ASK_ERROR_SYSTEM, "cannot read the key file %s: %s", path,
         error_show(errno).text);
  else if (end > LONGEST_KEY_FILE)
    fail(failure, ASK_ERROR_USAGE, "the key file %s is longer than %d bytes", path,
         LONGEST_KEY_FILE);
  if (file)
    fclose(file);
  size_t start = end >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
  while (start < end && isascii(text[start]) && isspace(text[start]))
    start++;
  while (start < end && isascii(text[end - 1]) && isspace(text[end - 1]))
    end--;
  secret_take(secret, text + start, end - start, path, failure);
  sodium_memzero(text, sizeof text);
  return failure->status;
}
