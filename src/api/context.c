#include "api/context.h"

#include "io/system/thread.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* Without a thread, another caller may take the event that this one waits for. */
enum { THREADLESS_RECHECK_MS = 5 };

static void *run_thread(void *argument) {
  ask_context *context = argument;
  pthread_setname_np(pthread_self(), "ask-context");
  pthread_mutex_lock(&context->lock);
  while (!context->stopping) {
    pthread_mutex_unlock(&context->lock);
    epoll_wait(context->thread_epoll_fd, &(struct epoll_event){0}, 1, -1);
    pthread_mutex_lock(&context->lock);
    loop_progress(&context->loop);
  }
  pthread_mutex_unlock(&context->lock);
  return NULL;
}

static int watch_loop(const ask_context *context, int operation, uint32_t events) {
  return epoll_ctl(context->thread_epoll_fd, operation, context->loop.epoll_fd,
                   &(struct epoll_event){.events = events});
}

int context_start(ask_context *context, bool with_thread) {
  int error = (context->driver.nudge_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ? errno : 0;
  if (!error && with_thread) {
    context->thread_epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    error = context->thread_epoll_fd < 0 || watch_loop(context, EPOLL_CTL_ADD, EPOLLIN)
                ? errno
                : thread_start(&context->thread, run_thread, context);
    context->has_thread = !error;
  }
  return error ? fail(&context->failure, ASK_ERROR_SYSTEM, "cannot start a thread: %s",
                      error_show(error).text)
               : ASK_OK;
}

void context_stop(ask_context *context) {
  if (context->has_thread) {
    pthread_mutex_lock(&context->lock);
    context->stopping = true;
    loop_interrupt(&context->loop);
    pthread_mutex_unlock(&context->lock);
    pthread_join(context->thread, NULL);
  }
  if (context->thread_epoll_fd >= 0)
    close(context->thread_epoll_fd);
  if (context->driver.nudge_fd >= 0)
    close(context->driver.nudge_fd);
}

void context_rest_thread(ask_context *context, bool rests) {
  if (context->has_thread)
    watch_loop(context, EPOLL_CTL_MOD, rests ? 0 : EPOLLIN);
}

bool context_is_foreign(const ask_context *context) {
  return context->pid != getpid();
}

const char *ask_context_error(const ask_context *context) {
  if (!context)
    return "out of memory";
  return context_is_foreign(context) ? FORKED_MESSAGE : context->failure.message;
}

int context_status(const ask_context *context) {
  if (!context)
    return ASK_ERROR_MEMORY;
  return context_is_foreign(context) ? ASK_ERROR_USAGE : context->failure.status;
}

int ask_context_describe(ask_context *context, ask_context_info *info) {
  int status = context_status(context);
  if (status)
    return status;
  context_enter(context);
  struct loop *loop = &context->loop;
  ask_context_info known = {.backend = context->is_auto ? "auto" : context->backend.table.name,
                            .io = loop->udp.transport ? context->backend.table.name : "sockets",
                            .io_note = "",
                            .simd = context->loader->name,
                            .segmentation = loop->udp.buffers ? loop->udp.segmentation
                                                              : udp_segmentation_works(),
                            .has_secret = loop->secret.is_set};
  context_leave(context);
  return sized_write(info, &known, sizeof known) ? ASK_OK : ASK_ERROR_USAGE;
}

int ask_context_fd(ask_context *context) {
  int status = context_status(context);
  return status ? status : context->loop.epoll_fd;
}

int ask_context_progress(ask_context *context) {
  int status = context_status(context);
  if (status)
    return status;
  pthread_mutex_lock(&context->lock);
  loop_progress(&context->loop);
  pthread_mutex_unlock(&context->lock);
  return ASK_OK;
}

void context_enter(ask_context *context) {
  pthread_mutex_lock(&context->lock);
  loop_begin(&context->loop);
}

bool context_try_enter(ask_context *context) {
  if (pthread_mutex_trylock(&context->lock) != 0)
    return false;
  loop_begin(&context->loop);
  return true;
}

void context_leave(ask_context *context) {
  loop_end(&context->loop);
  pthread_mutex_unlock(&context->lock);
}

void context_leave_at_once(ask_context *context) {
  if (!context->has_thread)
    loop_end(&context->loop);
  else if (context->loop.node.schedule.ready)
    loop_interrupt(&context->loop);
  pthread_mutex_unlock(&context->lock);
}

void context_wait(ask_context *context, pthread_cond_t *changed) {
  if (context->has_thread) {
    pthread_cond_wait(changed, &context->lock);
  } else {
    pthread_mutex_unlock(&context->lock);
    poll(&(struct pollfd){.fd = context->loop.epoll_fd, .events = POLLIN}, 1,
         THREADLESS_RECHECK_MS);
    pthread_mutex_lock(&context->lock);
    loop_progress(&context->loop);
  }
  loop_begin(&context->loop);
}
