/* The files that a name has now, and those that it may have had before they were rotated. */
#ifndef ASK_CLI_INPUT_SIBLINGS_H
#define ASK_CLI_INPUT_SIBLINGS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum kinship {
  KIN_NONE,
  KIN_SIMILAR, /* As access.log.old is to access.log. It may be an earlier file, or anything. */
  KIN_ROTATED, /* As access.log.1, access.log-20270115.gz and access.1.log are. */
  KIN_SELF
};

enum kinship kinship_of(const char *other, const char *name);

/* Returns false to stop the walk. */
typedef bool sibling_visitor(void *user, const char *path, enum kinship kinship, uint64_t inode);

/* Visits all entries of the folder that holds the file, or the target of a link. A folder that
 * cannot be read has none. */
bool visit_siblings(const char *path, sibling_visitor *visit, void *user);

/* Whether the path is an archive that is still being made of a file beside it. */
bool is_being_compressed(const char *path);
/* Less than 0 if, of two rotated files with one time, the first is the older. */
int compare_rotated_names(const char *first, const char *second);

#endif
