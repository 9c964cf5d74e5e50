/* uthash's maps and lists, set up so that a failed allocation never ends the process. */
#ifndef ASK_BASE_CONTAINERS_H
#define ASK_BASE_CONTAINERS_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>
#include <utlist.h>

/* Whether the HASH_ADD just made found its memory. */
#define HASH_ADDED(item) ((item)->hh.tbl != NULL)

#endif
