#include "api/harness.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_OBJECTS = 1024, MOST_INTERFACES = 8 };
static ask_context *contexts[MOST_OBJECTS];
static ask_switch *switches[MOST_OBJECTS];
static ask_task *tasks[MOST_OBJECTS];
static size_t context_count, switch_count, task_count;

const struct stream_shape mixed_keys = {1, 5000, ASK_MAX_KEY_SIZE, VALUES_EDGES};

/* The default has no switch, and most of these tests are about one. */
__attribute__((constructor)) static void name_the_softswitch(void) {
  setenv("ASK_BACKEND", "softswitch", 0);
}

ask_context *new_context(const ask_context_options *options) {
  ask_context **context = &contexts[context_count++];
  cr_assert_eq(ask_context_open(context, options), ASK_OK, "%s", ask_context_error(*context));
  return *context;
}

bool has_interfaces(void) {
  return getenv("TEST_INTERFACES") != NULL;
}

ask_switch *new_switch(const ask_switch_options *options) {
  ask_switch **sw = &switches[switch_count++];
  ask_switch_options placed;
  const char *interfaces[MOST_INTERFACES];
  char names[256];
  if (has_interfaces()) {
    placed = *options;
    placed.interfaces = interfaces;
    options = &placed;
    snprintf(names, sizeof names, "%s", getenv("TEST_INTERFACES"));
    for (char *rest = names; rest && placed.interface_count < MOST_INTERFACES;)
      interfaces[placed.interface_count++] = strsep(&rest, ",");
  }
  cr_assert_eq(ask_switch_open(sw, options), ASK_OK, "%s", ask_switch_error(*sw));
  return *sw;
}

ask_task *new_task(const ask_task_options *options) {
  while (task_count && !tasks[task_count - 1])
    task_count--;
  cr_assert_lt(task_count, MOST_OBJECTS);
  ask_task **task = &tasks[task_count++];
  cr_assert_eq(ask_task_open(task, options), ASK_OK, "%s", ask_task_error(*task));
  return *task;
}

ask_task *remote_receiver(ask_task_options *options) {
  options->context = new_context(NULL);
  options->listen = ANY_PORT;
  return new_task(options);
}

static const char *far_side(void) {
  return getenv("TEST_FAR_SIDE");
}

bool has_far_side(void) {
  return far_side() != NULL;
}

const char *near_address(void) {
  static char address[64] = ANY_PORT;
  const char *comma = far_side() ? strrchr(far_side(), ',') : NULL;
  if (comma)
    snprintf(address, sizeof address, "%s:0", comma + 1);
  return address;
}

static void enter_namespace(int fd) {
  cr_assert_eq(setns(fd, CLONE_NEWNET), 0, "cannot enter a network namespace: %m");
  close(fd);
}

/* Threads and sockets stay in the namespace in which they were made. Returns the way back. */
static int go_far(void) {
  const char *far = far_side();
  if (!far)
    return -1;
  char path[256];
  snprintf(path, sizeof path, "%.*s", (int)strcspn(far, ","), far);
  int home = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
  enter_namespace(open(path, O_RDONLY | O_CLOEXEC));
  return home;
}

static void come_back(int home) {
  if (has_far_side())
    enter_namespace(home);
}

ask_context *new_far_context(void) {
  int home = go_far();
  /* A device belongs to this side. */
  ask_context *context = new_context(CONTEXT(.backend = has_far_side() ? "auto" : NULL));
  come_back(home);
  return context;
}

ask_task *new_far_task(const ask_task_options *options) {
  int home = go_far();
  ask_task *task = new_task(options);
  come_back(home);
  return task;
}

void close_task(ask_task *task) {
  for (size_t i = 0; i < task_count; i++)
    tasks[i] = tasks[i] == task ? NULL : tasks[i];
  ask_task_close(task);
}

void close_switch(ask_switch *sw) {
  for (size_t i = 0; i < switch_count; i++)
    switches[i] = switches[i] == sw ? NULL : switches[i];
  ask_switch_close(sw);
}

void close_all(void) {
  while (task_count)
    ask_task_close(tasks[--task_count]);
  while (switch_count)
    ask_switch_close(switches[--switch_count]);
  while (context_count)
    ask_context_close(contexts[--context_count]);
}

void assert_open_fails(const ask_task_options *options, int status, const char *part) {
  ask_task *task;
  ASSERT_FAILS(ask_task_open(&task, options), task, status, part);
  ask_task_close(task);
}

const char *address_of(ask_task *receiver) {
  ask_task_info info = {.size = sizeof info};
  cr_assert_eq(ask_task_describe(receiver, &info), ASK_OK);
  return info.address;
}

ask_switch_info switch_info(ask_switch *sw) {
  ask_switch_info info = {.size = sizeof info};
  cr_assert_eq(ask_switch_describe(sw, &info), ASK_OK);
  return info;
}

ask_stats stats_of(ask_task *task) {
  ask_stats stats = {.size = sizeof stats};
  cr_assert_eq(ask_task_stats(task, &stats), ASK_OK);
  return stats;
}

void push_drawn(ask_task *task, struct tuples *all, uint64_t seed, const struct stream_shape *shape,
                size_t count) {
  tuples_draw(all, &(struct random){seed}, shape, count);
  ask_batch batch = tuples_slice(all, all->count - count, count);
  cr_assert_eq(ask_push(task, &batch), (int64_t)count, "%s", ask_task_error(task));
}

void push_one(ask_task *task, const char *key, int64_t value) {
  ask_batch batch = {sizeof batch, 1, key, .key_width = strlen(key), .values = &value};
  cr_assert_eq(ask_push(task, &batch), 1, "%s", ask_task_error(task));
}

void pull_all(ask_task *task, struct tuples *result) {
  ask_batch batch = {.size = sizeof batch};
  int64_t count;
  while ((count = ask_pull(task, &batch)) > 0)
    tuples_add_batch(result, &batch);
  cr_assert_eq(count, 0, "%s", ask_task_error(task));
}

void assert_exact(struct tuples *result, struct tuples *input, ask_op op) {
  const char *difference = oracle_check(result, input, op);
  cr_assert_null(difference, "%s, for %s", difference, ask_op_name(op));
  tuples_free(result);
  tuples_free(input);
}

void assert_pulls_exact(ask_task *task, struct tuples *input, ask_op op) {
  struct tuples result = {0};
  pull_all(task, &result);
  assert_exact(&result, input, op);
}

void assert_pulls_one(ask_task *task, const char *key, int64_t value) {
  struct tuples expected = {0};
  tuples_add(&expected, key, strlen(key), value);
  assert_pulls_exact(task, &expected, ASK_OP_SUM);
}
