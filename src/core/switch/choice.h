/* The backend that a user has asked for. */
#ifndef ASK_SWITCH_CHOICE_H
#define ASK_SWITCH_CHOICE_H

#include "core/base/failure.h"
#include "core/wire/messages/name_sizes.h"

#define MUST_BE_NAMED                                                                              \
  "cannot read encrypted data; to send data in clear, name its backend in ASK_BACKEND"

#define NOT_A_SWITCH "what listens there is a receiver, not a switch"

/* All zero is `auto`. */
struct backend_choice {
  const char *required; /* The backend that a switch must have, or NULL for any. */
  bool avoids_switch;   /* `none`: this process's data goes round any switch. */
};

/* Fails unless `found`, the backend of the switch at `where`, is one that may be used. */
static inline int backend_choice_check(struct backend_choice choice, const char *found,
                                       const char *where, struct failure *failure) {
  if (!choice.required || strncmp(choice.required, found, BACKEND_NAME_SIZE - 1) == 0)
    return ASK_OK;
  return fail(failure, ASK_ERROR_BACKEND, "backend %s was asked for, and the switch at %s is %s",
              choice.required, where, found);
}

#endif
