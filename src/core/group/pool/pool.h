/* The switch's side of a group: cells in which the members' chunks meet. A member sends a chunk
 * only once it has the result of the one that is half of its lane's cells before. So when a cell's
 * next chunk comes, every member has its last result. */
#ifndef ASK_GROUP_POOL_POOL_H
#define ASK_GROUP_POOL_POOL_H

#include "core/group/pool/partial.h"
#include "core/wire/frame_builder.h"

struct pool;

/* What a frame calls for. */
struct pool_action {
  enum {
    ACTION_NONE,
    ACTION_ANNOUNCE, /* The result, to every member. */
    ACTION_REPEAT,   /* The result, to the one that asked. */
    ACTION_SAY_MISSING,
    ACTION_PASS_UP,
    ACTION_ASK_ABOVE
  } kind;
  uint32_t cell, lap, member;
  uint32_t echo; /* Of a query. */
  bool is_quiet;
};

/* What a pool reserves, of which it touches only what its algorithms need. */
size_t pool_memory(const ask_pool *terms);
/* The kernels outlive it. NULL without memory. */
struct pool *pool_open(const ask_pool *terms, struct user_kernels kernels, uint32_t threads);
void pool_close(struct pool *pool);
const ask_pool *pool_terms(const struct pool *pool);

/* Several threads may do this at once. */
struct pool_action pool_take(struct pool *pool, const struct frame *frame, const ask_address *from);
/* Only while none does. */
void pool_run(struct pool *pool, struct pool_action action, struct frame_builder *builder);

#endif
