/* What io.libask.Handle holds the address of. */
#ifndef ASK_JNI_HANDLE_H
#define ASK_JNI_HANDLE_H

#include <ask/table.h>
#include <jni.h>

#define UNUSED __attribute__((unused))

struct handle {
  struct shared_context *shared;
  ask_task *task;
};

static inline ask_task *task_of(jlong handle) {
  return ((struct handle *)handle)->task;
}

#endif
