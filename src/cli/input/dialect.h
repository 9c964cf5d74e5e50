/* How the user says that the input is to be read. */
#ifndef ASK_CLI_INPUT_DIALECT_H
#define ASK_CLI_INPUT_DIALECT_H

#include "cli/format.h"
#include "cli/number.h"

#define MAX_KEY_COLUMNS 16

struct dialect {
  enum format format;   /* FORMAT_DEFAULT goes by each file's name. */
  char delimiter;       /* Of CSV. 0 if none was given. */
  const char *encoding; /* NULL reads bytes as they are. */
  uint64_t skip;
  bool header;
  const char *const
      *keys; /* Names or numbers of columns; each may be several, with commas between. */
  size_t key_count;
  const char *value;
  bool counting; /* No value is needed. */
  struct number_style numbers;
};

#endif
