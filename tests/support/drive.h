/* A disk in memory. */
#ifndef ASK_TESTS_DRIVE_H
#define ASK_TESTS_DRIVE_H

#include "core/base/disk.h"

#include <stdlib.h>

struct drive {
  struct disk disk;
  uint8_t *bytes;
  size_t size, capacity;
};

static inline int drive_append(struct disk *disk, const void *bytes, size_t size, uint64_t *offset,
                               struct failure *failure) {
  struct drive *self = (struct drive *)disk;
  if (size > self->capacity - self->size)
    return fail(failure, ASK_ERROR_SYSTEM, "the disk is full");
  memcpy(self->bytes + (*offset = self->size), bytes, size);
  self->size += size;
  return ASK_OK;
}

static inline int drive_read(struct disk *disk, void *bytes, size_t size, uint64_t offset,
                             struct failure *failure) {
  memcpy(bytes, ((struct drive *)disk)->bytes + offset, size);
  return failure->status;
}

static inline void drive_close(struct disk *disk) {
  free(((struct drive *)disk)->bytes);
  free(disk);
}

static inline struct drive *drive_new(size_t capacity) {
  struct drive *self = malloc(sizeof *self);
  *self = (struct drive){{drive_append, drive_read, drive_close}, malloc(capacity), 0, capacity};
  return self;
}

#endif
