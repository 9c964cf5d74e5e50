/* Calls that assert success, and parties that talk over real sockets by using separate contexts. */
#ifndef ASK_TESTS_API_HARNESS_H
#define ASK_TESTS_API_HARNESS_H

#include "support/tuples.h"

#include <criterion/criterion.h>
#include <string.h>

#define ANY_PORT "127.0.0.1:0"
#define TASK(...) (&(ask_task_options){.size = sizeof(ask_task_options), __VA_ARGS__})
#define CONTEXT(...) (&(ask_context_options){.size = sizeof(ask_context_options), __VA_ARGS__})
#define SWITCH(...) (&(ask_switch_options){.size = sizeof(ask_switch_options), __VA_ARGS__})

#define ASSERT_CONTAINS(text, part)                                                                \
  cr_assert_not_null(strstr(text, part), "\"%s\" lacks \"%s\"", text, part)
#define ASSERT_FAILS(call, task, status, part)                                                     \
  do {                                                                                             \
    int64_t returned = (call);                                                                     \
    cr_assert_eq(returned, status, "%d: %s", (int)returned, ask_task_error(task));                 \
    ASSERT_CONTAINS(ask_task_error(task), part);                                                   \
  } while (0)

/* What these three return is closed by close_all(), which is each suite's .fini. */
ask_context *new_context(const ask_context_options *options);
ask_switch *new_switch(const ask_switch_options *options);
ask_task *new_task(const ask_task_options *options);
/* In a context of its own, on any port. */
ask_task *remote_receiver(ask_task_options *options);
void close_task(ask_task *task);
void close_switch(ask_switch *sw);
void close_all(void);

/* For a switch on the path, which frames on loopback do not cross. With
 * TEST_FAR_SIDE=NAMESPACE_FILE,HOST, far senders live in that network namespace, and reach this one
 * at HOST. Without it, they are here, and the near address is ANY_PORT. */
bool has_far_side(void);
const char *near_address(void);
/* With TEST_INTERFACES=NAME,..., new_switch() puts its switch on those. */
bool has_interfaces(void);
/* These are closed by close_all() too. The task's context must be a far one. */
ask_context *new_far_context(void);
ask_task *new_far_task(const ask_task_options *options);

void assert_open_fails(const ask_task_options *options, int status, const char *part);
const char *address_of(ask_task *receiver);
ask_switch_info switch_info(ask_switch *sw);
ask_stats stats_of(ask_task *task);

/* Draws a stream, pushes it, and appends it to `all`. */
void push_drawn(ask_task *task, struct tuples *all, uint64_t seed, const struct stream_shape *shape,
                size_t count);
void push_one(ask_task *task, const char *key, int64_t value);
void pull_all(ask_task *task, struct tuples *result);
/* Frees both. */
void assert_exact(struct tuples *result, struct tuples *input, ask_op op);
void assert_pulls_exact(ask_task *task, struct tuples *input, ask_op op);
void assert_pulls_one(ask_task *task, const char *key, int64_t value);

extern const struct stream_shape mixed_keys;

#endif
