#include "cli/output/window_log.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* In `start`, # stands for any digit. A power cut may leave zeros in place of what was written. */
static bool begins_like(const char *text, size_t size, const char *start, size_t start_size) {
  while (size && !text[size - 1])
    size--;
  for (size_t i = 0; i < MIN(size, start_size); i++)
    if (text[i] != start[i] && !(start[i] == '#' && isdigit((unsigned char)text[i])))
      return false;
  return true;
}

static bool begins_in_style(const char *text, size_t size, const struct line_style *style,
                            char *room) {
  uint64_t formulas = 0;
  if (style->is_table && style->format != FORMAT_JSONL)
    return begins_like(text, size, room,
                       (size_t)(line_write(room, style, style->names, &formulas) - room));
  bool is_quoted = style->format == FORMAT_CSV && size && *text == '"';
  const char *start = style->format == FORMAT_JSONL ? "{\"window\":\"" : "####-##-##T";
  return begins_like(text + is_quoted, size - is_quoted, start, strlen(start));
}

/* Not any line end will do, since CSV has them within quotes. */
static bool ends_in_a_row(const char *text, size_t size) {
  static const char *const ends[] = {"true", "false", "complete"};
  if (text[--size] != '\n')
    return false;
  size -= size && (text[size - 1] == '}' || text[size - 1] == '"');
  for (size_t i = 0; i < COUNT_OF(ends); i++)
    if (size >= strlen(ends[i]) &&
        memcmp(text + size - strlen(ends[i]), ends[i], strlen(ends[i])) == 0)
      return true;
  return false;
}

/* Or 0 with no row, or -1 if it cannot read. */
static off_t end_of_last_row(const struct destination *log, char *text) {
  enum { LONGEST_END = 16 };
  off_t end = log->status.st_size;
  for (bool is_found = false; end && !is_found;) {
    off_t start = end - MIN(end, (off_t)LINE_ROOM);
    ssize_t size = pread(log->fd, text, (size_t)(end - start), start);
    if (size < 0)
      return -1;
    while (size > (start ? LONGEST_END : 0) && !(is_found = ends_in_a_row(text, (size_t)size)))
      size--;
    end = start + size;
  }
  return end;
}

static bool is_part_of_a_row(const char *text, size_t size, const struct line_style *style) {
  const char *line_end = memchr(text, '\n', size);
  return !line_end || (style->format == FORMAT_CSV && memchr(text, '"', (size_t)(line_end - text)));
}

/* Returns why not, or NULL. */
static const char *resume(struct destination *log, const struct line_style *style, char *text) {
  static const char foreign[] = "it holds something other than windows with these columns; name "
                                "another file, or move it away";
  ssize_t size = pread(log->fd, text, LINE_ROOM, 0);
  if (size < 0)
    return strerror(errno);
  if (!begins_in_style(text, (size_t)size, style, text + LINE_ROOM))
    return foreign;
  off_t end = end_of_last_row(log, text);
  if (end < 0 || (size = pread(log->fd, text, LINE_ROOM, end)) < 0)
    return strerror(errno);
  if (!size)
    return NULL;
  if (!is_part_of_a_row(text, (size_t)size, style))
    return foreign;
  if (ftruncate(log->fd, end) != 0)
    return strerror(errno);
  fprintf(stderr, "ask: warning: %s ended in part of a row, which is now cut off\n",
          text_show(log->path, strlen(log->path)).text);
  log->status.st_size = end;
  return NULL;
}

bool window_log_resume(struct destination *log, const struct line_style *style,
                       struct failure *failure) {
  char *room = malloc(2 * LINE_ROOM);
  const char *obstacle = room ? resume(log, style, room) : "out of memory";
  free(room);
  return !obstacle || FAIL(failure, "cannot add to %s: %s", log->path, obstacle);
}
