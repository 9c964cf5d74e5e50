#include "cli/input/edition.h"

#include "cli/input/source.h"

#include <string.h>
#include <sys/param.h>

enum { LOOK_BACK = 1 << 20 };

struct walk {
  struct source source;
  struct place place;          /* With a line that counts from where the walk began. */
  uint64_t hashes[LAST_LINES]; /* From the last line back. */
  size_t at, size;
  uint8_t block[16384];
};

static void push_line(struct walk *walk, uint64_t hash) {
  memmove(walk->hashes + 1, walk->hashes, sizeof walk->hashes - sizeof hash);
  walk->hashes[0] = hash;
}

/* Passes the next line that is not empty. Returns false if no such line ends before `end`. */
static bool next_line(struct walk *walk, uint64_t end) {
  struct failure ignored;
  for (uint64_t hash = 0; walk->place.offset < end;) {
    if (walk->at == walk->size) {
      walk->at = walk->size = 0;
      if (!source_read(&walk->source, walk->block, sizeof walk->block, &walk->size, &ignored) ||
          !walk->size) {
        walk->size = 0;
        return false;
      }
    }
    uint8_t byte = walk->block[walk->at++];
    walk->place.offset++;
    walk->place.line += byte == '\n';
    if (byte != '\n' && byte != '\r') {
      hash = (hash + byte + 1) * UINT64_C(0x9E3779B97F4A7C15);
    } else if (hash) {
      push_line(walk, hash);
      return true;
    }
  }
  return false;
}

bool last_lines_read(struct last_lines *self, const char *path, const char *encoding,
                     uint64_t first_line, const struct place *place) {
  struct walk walk = {0};
  if (!place->offset || !source_open(&walk.source, path, encoding, &(struct failure){0}))
    return false;
  if (place->offset > LOOK_BACK && source_jump(&walk.source, place->offset - LOOK_BACK)) {
    walk.source.is_binary = true; /* What comes first is not the file's head. */
    walk.place.offset = place->offset - LOOK_BACK;
  }
  size_t count = 0;
  while (next_line(&walk, place->offset))
    count++;
  *self = (struct last_lines){
      MIN(MIN(count, LAST_LINES), place->line - MIN(first_line, place->line)), .line = place->line};
  memcpy(self->hashes, walk.hashes, sizeof self->hashes);
  for (size_t i = 1; i < self->count; i++)
    self->are_varied |= self->hashes[i] != self->hashes[0];
  walk.place.line = place->line;
  while (next_line(&walk, UINT64_MAX)) {
  }
  self->end = walk.place;
  source_close(&walk.source);
  return self->count && self->end.offset >= place->offset;
}

static bool is_unique(const struct last_lines *self, size_t index) {
  for (size_t i = 0; i < self->count; i++)
    if (i != index && self->hashes[i] == self->hashes[index])
      return false;
  return true;
}

bool last_lines_find(const struct last_lines *self, const char *path, const char *encoding,
                     bool is_strict, struct place *place) {
  struct walk walk = {.place.line = 1};
  if (!source_open(&walk.source, path, encoding, &(struct failure){0}))
    return false;
  size_t best = 0;
  struct place here = walk.place;
  /* It goes on past the end, since the last lines may have been deleted. */
  for (size_t beyond = 0; beyond < LAST_LINES;) {
    if (!beyond && next_line(&walk, UINT64_MAX)) {
      here = walk.place;
    } else {
      push_line(&walk, 0);
      beyond++;
    }
    size_t found = 0;
    for (size_t i = 0; i < self->count; i++)
      found += walk.hashes[i] == self->hashes[i] && (!is_strict || is_unique(self, i));
    if (found > best || (found == best && here.line <= self->line)) {
      best = found;
      *place = here;
    }
  }
  source_close(&walk.source);
  return 2 * best >= self->count + is_strict;
}

bool line_find(uint64_t line, const char *path, const char *encoding, struct place *place) {
  struct walk walk = {.place.line = 1};
  if (!source_open(&walk.source, path, encoding, &(struct failure){0}))
    return false;
  *place = walk.place;
  /* After a CR, the line feed is yet to be counted. */
  while (next_line(&walk, UINT64_MAX) &&
         walk.place.line + (walk.block[walk.at - 1] == '\r') <= line)
    *place = walk.place;
  source_close(&walk.source);
  return true;
}
