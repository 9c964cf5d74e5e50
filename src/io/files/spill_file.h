/* The file that a receiver spills to. */
#ifndef ASK_IO_FILES_SPILL_FILE_H
#define ASK_IO_FILES_SPILL_FILE_H

#include "core/base/disk.h"

/* NULL on failure. */
struct disk *spill_file_open(const char *directory, struct failure *failure);

#endif
