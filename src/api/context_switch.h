/* Opens a context's backend once a switch is needed, and joins it to the loop and the controller.
 */
#ifndef ASK_API_CONTEXT_SWITCH_H
#define ASK_API_CONTEXT_SWITCH_H

#include "api/context.h"

int context_start_transport(ask_context *context, struct failure *failure);

/* These are called locked. The options may be NULL. */
int context_start_switch(ask_context *context, const ask_switch_options *options,
                         struct failure *failure);
/* For a receiver that names no switch. Under auto it does without: a switch on the same cores is
 * only one more table. */
int context_embed_switch(ask_context *context, struct failure *failure);
void context_stop_switch(ask_context *context);

#endif
