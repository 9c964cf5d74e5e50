#ifndef ASK_IO_MEMORY_SIZE_H
#define ASK_IO_MEMORY_SIZE_H

#include "core/base.h"

/* How many bytes this process can have. */
uint64_t memory_size(void);

#endif
