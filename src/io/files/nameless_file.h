/* Files with no name, which the system removes when their process ends, however it ends. */
#ifndef ASK_IO_FILES_NAMELESS_FILE_H
#define ASK_IO_FILES_NAMELESS_FILE_H

#include <stdint.h>
#include <sys/types.h>

struct temporary_name {
  char text[32];
};

struct temporary_name temporary_name(void);

/* Returns its descriptor, or -1 and errno. `directory` is one too. */
int nameless_file_open(int directory, mode_t mode);
/* The same, for a private file in the directory at this path. */
int nameless_file_in(const char *path);

/* These return 0 or an errno. */
int write_at(int fd, const void *bytes, size_t size, uint64_t offset);
int read_at(int fd, void *bytes, size_t size, uint64_t offset);

#endif
