#include "cli/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* These enclose an excerpt, whose own control bytes are escaped. */
enum { EXCERPT_START = '\002', EXCERPT_END = '\003' };

struct excerpt excerpt(const void *bytes, size_t size) {
  struct excerpt marked;
  snprintf(marked.text, sizeof marked.text, "%c%s%c", EXCERPT_START, text_show(bytes, size).text,
           EXCERPT_END);
  return marked;
}

static void render(char *out, size_t capacity, const char *marked, bool shows_excerpts) {
  char plain[sizeof(struct failure)], *end = plain;
  for (; *marked && (size_t)(end - plain) < capacity; marked++) {
    if (*marked != EXCERPT_START) {
      *end++ = *marked;
      continue;
    }
    const char *close = strchrnul(marked, EXCERPT_END);
    end = shows_excerpts ? mempcpy(end, marked + 1, (size_t)(close - marked) - 1)
                         : stpcpy(end, "...");
    marked = close - !*close;
  }
  text_escape(out, capacity, plain, (size_t)(end - plain));
}

void failure_set(struct failure *failure, const char *format, ...) {
  char marked[sizeof failure->text];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(marked, sizeof marked, format, arguments);
  va_end(arguments);
  failure->is_usage = false;
  render(failure->text, sizeof failure->text, marked, true);
  render(failure->for_peers, sizeof failure->for_peers, marked, false);
}

void failure_append(struct failure *failure, const char *text) {
  strncat(failure->text, text, sizeof failure->text - strlen(failure->text) - 1);
  strncat(failure->for_peers, text, sizeof failure->for_peers - strlen(failure->for_peers) - 1);
}

bool failure_locate(struct failure *failure, const char *file, uint64_t line) {
  struct failure for_peers;
  failure_set(&for_peers, "%s:%llu: %s", file, (unsigned long long)line, failure->for_peers);
  failure_set(failure, "%s:%llu: %s", file, (unsigned long long)line, failure->text);
  memcpy(failure->for_peers, for_peers.text, sizeof for_peers.text);
  return false;
}
