/* What a snapshot holds beyond its public calls. */
#ifndef ASK_API_SNAPSHOT_H
#define ASK_API_SNAPSHOT_H

#include "core/wire/messages/watch_messages.h"

const struct message_summary *snapshot_summary(const ask_snapshot *self);

#endif
