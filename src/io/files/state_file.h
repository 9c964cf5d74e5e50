/* A vault in a file that only its user can read, and only one process can have open. */
#ifndef ASK_IO_FILES_STATE_FILE_H
#define ASK_IO_FILES_STATE_FILE_H

#include "core/base/vault.h"

/* Makes the directory and its parents as needed. `output` is a path, or NULL. */
struct vault *state_file_open(const char *directory, const char *name, const char *output,
                              struct failure *failure);

#endif
