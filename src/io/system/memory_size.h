#ifndef ASK_IO_SYSTEM_MEMORY_SIZE_H
#define ASK_IO_SYSTEM_MEMORY_SIZE_H

#include "core/base/base.h"

/* How many bytes this process can have: the host's, or the lowest limit on its cgroup and on that
 * cgroup's ancestors. */
uint64_t memory_size(void);

#endif
