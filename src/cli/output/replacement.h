/* A file that has no name until it is whole, and then takes the place of another in one step. So
 * nothing is left of it if the process dies. On failure, these functions leave errno set. */
#ifndef ASK_CLI_OUTPUT_REPLACEMENT_H
#define ASK_CLI_OUTPUT_REPLACEMENT_H

#include <stdbool.h>

/* Returns the descriptor to write to, or -1. The name need not exist. */
int replacement_open(int directory, const char *name);

/* Passes on the permissions of the file that it replaces, and its owner as far as allowed. */
bool replacement_commit(int fd, int directory, const char *name);

#endif
