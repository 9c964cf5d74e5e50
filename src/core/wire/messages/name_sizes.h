/* The room for names in messages, with their ends. */
#ifndef ASK_WIRE_MESSAGES_NAME_SIZES_H
#define ASK_WIRE_MESSAGES_NAME_SIZES_H

#include <ask/ask.h>

enum { NAME_SIZE = ASK_MAX_NAME_SIZE + 1, BACKEND_NAME_SIZE = 32 };

#endif
