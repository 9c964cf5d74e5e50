/* Who a sender that follows files is, if the user does not say. */
#ifndef ASK_CLI_INPUT_DEFAULT_ID_H
#define ASK_CLI_INPUT_DEFAULT_ID_H

#include <ask/ask.h>

/* Returns `id`, or NULL if there are only pipes, which are new each time. */
const char *default_id(char id[ASK_MAX_NAME_SIZE + 1], const char *const *paths, size_t count);

#endif
