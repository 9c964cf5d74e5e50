/* The roles in which every node of the library answers its peers. */
#ifndef ASK_CORE_ROLES_H
#define ASK_CORE_ROLES_H

#include "core/group/coordinator/coordinators.h"
#include "core/survey/landmarks.h"

struct roles {
  struct controller controller;
  struct coordinators coordinators;
  struct receivers receivers;
  struct landmarks landmarks;
};

/* controller_stop() ends whatever peers have begun with them. */
static inline void roles_init(struct roles *roles, struct node *node, const ask_backend *backend,
                              struct user_kernels kernels) {
  controller_init(&roles->controller, node, backend);
  coordinators_init(&roles->coordinators, &roles->controller, kernels);
  receivers_init(&roles->receivers, node);
  landmarks_init(&roles->landmarks, &roles->controller, &roles->receivers);
}

#endif
