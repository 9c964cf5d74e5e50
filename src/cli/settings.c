#include "cli/settings.h"

#include <stdlib.h>
#include <string.h>

const char *settings_switch(const struct settings *settings) {
  const char *address = settings->switch_address ? settings->switch_address : getenv("ASK_SWITCH");
  return address && *address ? address : NULL;
}

bool settings_are_insecure(const struct settings *settings) {
  const char *variable = getenv("ASK_INSECURE");
  return settings->insecure || (variable && strcmp(variable, "1") == 0);
}
