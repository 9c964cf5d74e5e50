/* Parses a buffer and writes down what came of it, so that two ways of parsing can be compared. */
#ifndef ASK_TESTS_CLI_TRANSCRIPT_H
#define ASK_TESTS_CLI_TRANSCRIPT_H

#include "cli/records/parser.h"

/* "key=value;" for each tuple, then "cell|cell|;" for each row, or the failure's message alone.
 * A time stands before the semicolon, as "@ms", and a stream ends in "N bad". */
struct transcript {
  char *text;
  size_t size;
};

/* With one_by_one, no record takes the path for slices or is skimmed. The dialect must name a
 * format. */
struct transcript transcribe(const struct dialect *dialect, const struct scanner *scanner,
                             bool one_by_one, const void *input, size_t size);

/* Whether each vector level of this CPU gives what the portable code gives one record at a time. */
bool all_paths_agree(const struct dialect *dialect, const void *input, size_t size);

#endif
