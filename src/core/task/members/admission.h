/* Who may be which member. */
#ifndef ASK_TASK_MEMBERS_ADMISSION_H
#define ASK_TASK_MEMBERS_ADMISSION_H

#include "core/task/members/members.h"

/* Gives the sender its session, or refuses it. `member` is the one found, or NULL. Returns NULL
 * with `why` set if it has refused. */
struct member *members_admit(struct members *self, struct member *member, struct link *link,
                             const struct message *message, uint32_t rank, struct failure *why);

#endif
