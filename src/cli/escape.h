/* Writes the bytes that a format cannot hold as \xNN, so that no two texts come out alike. A
 * backslash is escaped only where it would pass for the start of such an escape. */
#ifndef ASK_CLI_ESCAPE_H
#define ASK_CLI_ESCAPE_H

#include <stddef.h>
#include <stdint.h>

enum escapes {
  ESCAPES_OF_TSV,  /* Tabs and line feeds. */
  ESCAPES_OF_JSON, /* What is not UTF-8. */
  ESCAPES_OF_LABEL /* That, and zero bytes. */
};

/* Returns the end. `out` needs 4 * size bytes. */
char *escape_unfit(char *out, enum escapes escapes, const uint8_t *text, size_t size);

#endif
