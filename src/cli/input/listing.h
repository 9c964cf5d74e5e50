/* The files on the disk that may be the logs of some trails. */
#ifndef ASK_CLI_INPUT_LISTING_H
#define ASK_CLI_INPUT_LISTING_H

#include "cli/input/siblings.h"
#include "cli/input/trail.h"

struct file {
  char *path;
  struct trail *trail;
  enum kinship kinship;
  struct stat status;
  uint32_t inode; /* As in a mark. */
  bool is_twin;   /* Another one of the list is the same file, or has its records. */

  bool is_peeked, is_unreadable;
  size_t head_size;
  uint8_t head[PLACE_HEAD_SIZE];

  struct claim *claim;
  struct reader *reader; /* If its log needs a new one. */
  bool is_postponed;
};

struct listing {
  struct file *files; /* The named ones, and then the others from the oldest on. */
  size_t count, capacity;
  struct trail *trail; /* That is being listed. */
};

/* The listing starts as zeros, and must be freed even if this runs out of memory. */
bool list_files(struct listing *listing, const struct trail_set *set);
void free_listing(struct listing *listing);

/* When it was last written, in ns. */
uint64_t file_time(const struct file *file);
/* Reads its head, once. Returns false if it cannot. */
bool file_peek(const struct trail_set *set, struct file *file);
struct place file_start(const struct file *file, uint64_t line);

static inline bool is_same_file(const struct stat *one, const struct stat *other) {
  return one->st_ino == other->st_ino && one->st_dev == other->st_dev;
}

static inline bool file_is_named(const struct file *file) {
  return file->kinship == KIN_SELF;
}

/* Written since the last survey of its trail. */
static inline bool file_is_recent(const struct file *file) {
  return file->trail->is_known && file_time(file) > file->trail->since;
}

static inline bool file_is_new(const struct file *file) {
  return !file->claim && !file->is_twin && !file->is_postponed &&
         (file_is_named(file) || (file->kinship == KIN_ROTATED && file_is_recent(file)));
}

#endif
