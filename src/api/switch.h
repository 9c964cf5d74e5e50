/* What a switch shares with a snapshot of one. */
#ifndef ASK_API_SWITCH_H
#define ASK_API_SWITCH_H

#include "core/wire/messages/watch_messages.h"

/* The strings must outlive the call. */
int switch_info_write(ask_switch_info *info, const struct message_summary *summary,
                      const char *address, const char *backend);

#endif
