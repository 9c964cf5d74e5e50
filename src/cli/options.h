/* The table of options, which drives both the parser and --help. */
#ifndef ASK_CLI_OPTIONS_H
#define ASK_CLI_OPTIONS_H

#include "cli/settings.h"

enum option_kind {
  OPTION_FLAG,     /* bool */
  OPTION_TEXT,     /* const char * */
  OPTION_LIST,     /* struct list: repeated, or with commas between */
  OPTION_COUNT,    /* uint64_t, as are all below */
  OPTION_BYTES,    /* With K, M, G or T. */
  OPTION_SECONDS,  /* Stored as milliseconds. */
  OPTION_DURATION, /* Likewise, with a unit. */
  OPTION_CHOICE,   /* The place, from 1, in the argument's "a|b|c". */
  OPTION_DELIMITER
};

struct option_spec {
  const char *group; /* The heading that it stands under. */
  const char *name;
  const char *argument;
  enum option_kind kind;
  size_t offset; /* In struct settings. */
  uint64_t lowest, highest;
  unsigned commands, required_by;
  const char *help;
};

#define MAX_OPTIONS 128

/* Ends with an entry that has no name. */
extern const struct option_spec option_table[];

void print_command_help(const struct command *command);

#endif
