/* The rows that a switch or a receiver has acknowledged, until their round is committed. */
#ifndef ASK_TASK_SEND_REPLAY_LOG_H
#define ASK_TASK_SEND_REPLAY_LOG_H

#include "core/wire/block.h"

/* Takes over the blocks, which are all of one layout. It may join those of one round. */
void replay_log_add(struct block_queue *log, struct block_queue *blocks);
/* Drops this round and all before it. */
void replay_log_commit(struct block_queue *log, uint32_t round);

#endif
