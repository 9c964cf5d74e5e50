#ifndef ASK_IO_SYSTEM_THREAD_H
#define ASK_IO_SYSTEM_THREAD_H

#include <pthread.h>
#include <signal.h>

/* The program's signals are no business of the library's threads. Returns 0 or an errno. */
static inline int thread_start(pthread_t *thread, void *(*work)(void *), void *argument) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  int error = pthread_create(thread, NULL, work, argument);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return error;
}

#endif
