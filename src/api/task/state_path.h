#ifndef ASK_API_TASK_STATE_PATH_H
#define ASK_API_TASK_STATE_PATH_H

#include "core/base/vault.h"
#include "core/wire/messages/message.h"

/* The state file of this task at this port. `directory` is the option, or NULL. */
struct vault *open_state_of(const struct task_identity *task, uint16_t port, const char *directory,
                            const char *output, struct failure *failure);

#endif
