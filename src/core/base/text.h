/* Makes untrusted bytes safe to show in a message. */
#ifndef ASK_BASE_TEXT_H
#define ASK_BASE_TEXT_H

#include <stddef.h>

/* Copies bytes, with controls and invalid UTF-8 as \xNN. Ends in "..." where it has to cut.
 * capacity must be at least 8. */
void text_escape(char *out, size_t capacity, const void *bytes, size_t size);

struct shown {
  char text[128];
};

/* For use inside a call: printf("%s", text_show(key, size).text). */
struct shown text_show(const void *bytes, size_t size);

#endif
