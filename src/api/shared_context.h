/* The context that tasks get when they name none, and what a fork does to it. */
#ifndef ASK_API_SHARED_CONTEXT_H
#define ASK_API_SHARED_CONTEXT_H

#include "api/context.h"

void shared_context_release(ask_context *context);
/* The one given, or without one the shared one. NULL if it cannot be used. */
ask_context *context_take(ask_context *given, struct failure *failure);

#endif
