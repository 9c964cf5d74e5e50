/* Members' segments count whole and in turn, and are safe once they have been saved. */
#ifndef ASK_TASK_MEMBERS_COUNTING_H
#define ASK_TASK_MEMBERS_COUNTING_H

#include "core/task/members/members.h"

/* For a round's spans of members, and their checkpoints. Whether all of them may count. */
bool members_check(struct members *self, const struct span *spans, size_t count,
                   const struct block *checkpoints);
void members_count(struct members *self, const struct span *spans, size_t count,
                   const struct block *checkpoints);
/* The records are about to be saved. No span may count until that is done. */
void members_begin_saving(struct members *self);
void members_on_saved(struct members *self);

#endif
