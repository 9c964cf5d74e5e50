/* One task on the network, drawn from the input. Host 0 sends and host 1 receives; either may do
 * the other too, and any host may be the switch. */
#ifndef ASK_TESTS_FUZZ_SCENE_H
#define ASK_TESTS_FUZZ_SCENE_H

#include "core/switch/inspection.h"
#include "core/task/receive/receiver.h"
#include "core/task/send/sender.h"
#include "fuzz/network.h"
#include "support/stores.h"

#define SCENE_TIMEOUT SECOND
enum { MOST_PARTIES = 2 };

struct scene {
  struct network network;
  ask_op op;
  uint8_t words; /* All have the same operator and the same values. */
  ask_layout layout;
  uint32_t sender_count, receiver_count;
  struct sender *senders[MOST_PARTIES]; /* These two are NULL once closed. */
  struct receiver *receivers[MOST_PARTIES];
  struct inspection inspection; /* Has a node once it has started. */
  struct tuples pushed;
  bool may_fail;     /* The target has waited or closed things, or the memory limit is small. */
  bool may_be_wrong; /* The target has spoken with a peer's authority. */
};

/* With a `deadline`, the task ends by then whatever its peers say. */
void scene_open(struct scene *scene, struct input *input, uint64_t deadline);
/* Delivers everything, until nothing more happens without time passing. */
void scene_settle(struct scene *scene);
/* Lets the senders join. */
void scene_join(struct scene *scene);
void scene_push(struct scene *scene, struct input *input);
void scene_finish(struct scene *scene, size_t sender);
/* Has any host inspect any, unless the last inspection is still going on. */
void scene_inspect(struct scene *scene, struct input *input);
void scene_wait(struct scene *scene, struct input *input);
/* Runs the task to its end on a calm network, and requires what the two flags leave certain. */
void scene_close(struct scene *scene);

#endif
