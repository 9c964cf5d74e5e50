#include "io/files/spill_file.h"

#include "core/base/text.h"
#include "io/files/nameless_file.h"
#include "io/system/net.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

struct spill_file {
  struct disk disk;
  int fd;
  atomic_uint_fast64_t size;
  struct shown directory;
};

static int check(const struct spill_file *self, int error, struct failure *failure) {
  return error ? fail(failure, ASK_ERROR_SYSTEM, "cannot spill to %s: %s", self->directory.text,
                      error_show(error).text)
               : ASK_OK;
}

static int append(struct disk *disk, const void *bytes, size_t size, uint64_t *offset,
                  struct failure *failure) {
  struct spill_file *self = CONTAINER_OF(disk, struct spill_file, disk);
  *offset = atomic_fetch_add(&self->size, size);
  return check(self, write_at(self->fd, bytes, size, *offset), failure);
}

static int read_back(struct disk *disk, void *bytes, size_t size, uint64_t offset,
                     struct failure *failure) {
  struct spill_file *self = CONTAINER_OF(disk, struct spill_file, disk);
  return check(self, read_at(self->fd, bytes, size, offset), failure);
}

static void close_file(struct disk *disk) {
  struct spill_file *self = CONTAINER_OF(disk, struct spill_file, disk);
  close(self->fd);
  free(self);
}

struct disk *spill_file_open(const char *directory, struct failure *failure) {
  struct spill_file *self = malloc(sizeof *self);
  if (!self) {
    fail_no_memory(failure);
    return NULL;
  }
  *self = (struct spill_file){{append, read_back, close_file},
                              .directory = text_show(directory, strlen(directory))};
  if ((self->fd = nameless_file_in(directory)) >= 0)
    return &self->disk;
  check(self, errno, failure);
  free(self);
  return NULL;
}
