/* The role of a node at which groups meet: it finds the group that a rank belongs to. Two jobs with
 * one name and run look alike, until some rank is claimed twice. So a group that is whole waits a
 * moment for a second claim before it forms, and one that gets such a claim collects the rest of
 * both jobs before it fails them all. If the second claim comes only after a mixed group has ended,
 * it looks like that group's next run, and nobody gets an error. */
#ifndef ASK_GROUP_COORDINATOR_COORDINATORS_H
#define ASK_GROUP_COORDINATOR_COORDINATORS_H

#include "core/group/coordinator/coordinator.h"

struct coordinators {
  struct role role;
  struct guests guests;
  struct controller *controller;
  struct user_kernels kernels;
  struct coordinator *all;
};

/* The groups end when the controller stops. */
void coordinators_init(struct coordinators *self, struct controller *controller,
                       struct user_kernels kernels);

#endif
