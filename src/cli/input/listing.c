#include "cli/input/listing.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { CLOCK_SKEW_S = 3600 };

/* One from the future would hide all files up to then. */
uint64_t file_time(const struct file *file) {
  struct timespec at = file->status.st_mtim;
  return at.tv_sec < 0 || at.tv_sec > time(NULL) + CLOCK_SKEW_S
             ? 0
             : (uint64_t)at.tv_sec * 1000000000 + (uint64_t)at.tv_nsec;
}

/* Inodes are used again, often by the very next file. */
static uint32_t inode_of(const char *path, uint64_t number) {
  struct statx status;
  bool has_birth =
      statx(AT_FDCWD, path, 0, STATX_BTIME, &status) == 0 && status.stx_mask & STATX_BTIME;
  uint32_t birth = has_birth ? (uint32_t)status.stx_btime.tv_sec ^ status.stx_btime.tv_nsec : 0;
  return (uint32_t)number ^ birth % UINT16_MAX << 16;
}

static bool add_file(struct listing *listing, const char *path, enum kinship kinship) {
  struct stat status;
  if (stat(path, &status) != 0 || (kinship != KIN_SELF && !S_ISREG(status.st_mode)))
    return true;
  if (listing->count == listing->capacity) {
    struct file *more = reallocarray(listing->files, 2 * listing->capacity + 4, sizeof *more);
    if (!more)
      return false;
    listing->files = more;
    listing->capacity = 2 * listing->capacity + 4;
  }
  struct file *file = &listing->files[listing->count++];
  *file = (struct file){strdup(path), listing->trail, kinship, status,
                        .inode = inode_of(path, status.st_ino)};
  return file->path != NULL;
}

static bool add_sibling(void *user, const char *path, enum kinship kinship, uint64_t inode) {
  struct listing *listing = user;
  for (const struct log *log = listing->trail->logs; log && !kinship; log = log->next)
    kinship = (uint16_t)log->inode == (uint16_t)inode ? KIN_SIMILAR : KIN_NONE;
  return kinship == KIN_NONE || kinship == KIN_SELF || is_being_compressed(path) ||
         add_file(listing, path, kinship);
}

static int compare_ages(const void *first, const void *second) {
  const struct file *one = first, *other = second;
  return file_time(one) != file_time(other) ? (file_time(one) < file_time(other) ? -1 : 1)
         : one->kinship != other->kinship   ? (int)other->kinship - (int)one->kinship
                                            : compare_rotated_names(one->path, other->path);
}

bool list_files(struct listing *listing, const struct trail_set *set) {
  struct trail *end = set->trails + set->path_count;
  for (listing->trail = set->trails; listing->trail < end; listing->trail++)
    if (!listing->trail->is_pipe && !add_file(listing, listing->trail->path, KIN_SELF))
      return false;
  size_t named = listing->count;
  for (listing->trail = set->trails; listing->trail < end; listing->trail++)
    if (!listing->trail->is_pipe && !visit_siblings(listing->trail->path, add_sibling, listing))
      return false;
  if (listing->count > named)
    qsort(listing->files + named, listing->count - named, sizeof *listing->files, compare_ages);
  for (size_t i = 0; i < listing->count; i++)
    for (size_t j = 0; j < i; j++)
      listing->files[i].is_twin |=
          is_same_file(&listing->files[i].status, &listing->files[j].status);
  return true;
}

void free_listing(struct listing *listing) {
  for (size_t i = 0; i < listing->count; i++) {
    reader_close(listing->files[i].reader);
    free(listing->files[i].path);
  }
  free(listing->files);
}

bool file_peek(const struct trail_set *set, struct file *file) {
  if (file->is_peeked)
    return !file->is_unreadable;
  struct source source;
  struct failure ignored;
  bool is_open = S_ISREG(file->status.st_mode) &&
                 source_open(&source, file->path, set->reading->dialect->encoding, &ignored);
  bool has_read = is_open;
  uint8_t block[2 * PLACE_HEAD_SIZE]; /* A converter needs room for a whole character. */
  size_t size = 0;
  for (size_t got = 1; has_read && got && size < PLACE_HEAD_SIZE; size += has_read ? got : 0)
    has_read = source_read(&source, block + size, PLACE_HEAD_SIZE, &got, &ignored);
  if (is_open)
    source_close(&source);
  file->head_size = size < PLACE_HEAD_SIZE ? size : PLACE_HEAD_SIZE;
  memcpy(file->head, block, file->head_size);
  file->is_peeked = true;
  /* What is wrong with the content of a named file is for its reader to say. */
  file->is_unreadable = !is_open || (!has_read && !size && !file_is_named(file));
  return !file->is_unreadable;
}

struct place file_start(const struct file *file, uint64_t line) {
  return (struct place){.line = line,
                        .head_size = (uint32_t)file->head_size,
                        .head_hash = position_hash(file->head, file->head_size)};
}
