#include "cli/failure.h"

#include "core/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void failure_set(struct failure *failure, const char *format, ...) {
  char raw[sizeof failure->text];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(raw, sizeof raw, format, arguments);
  va_end(arguments);
  text_escape(failure->text, sizeof failure->text, raw, strlen(raw));
}
