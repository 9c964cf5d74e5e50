/* A file for what does not fit in memory, which the node's host provides. Any thread may use it. */
#ifndef ASK_BASE_DISK_H
#define ASK_BASE_DISK_H

#include "core/base/failure.h"

struct disk {
  /* Sets *offset to where the bytes went. */
  int (*append)(struct disk *disk, const void *bytes, size_t size, uint64_t *offset,
                struct failure *failure);
  int (*read)(struct disk *disk, void *bytes, size_t size, uint64_t offset,
              struct failure *failure);
  void (*close)(struct disk *disk);
};

static inline void disk_close(struct disk *disk) {
  if (disk)
    disk->close(disk);
}

#endif
