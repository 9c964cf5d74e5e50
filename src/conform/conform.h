/* Checks a live switch against the softswitch, packet in, packet out. */
#ifndef ASK_CONFORM_CONFORM_H
#define ASK_CONFORM_CONFORM_H

#include "conform/trial.h"

/* Reports each check to the host. Returns ASK_OK if none failed. */
int conform(struct node *node, struct trial_host *host, const struct trial_config *config,
            struct failure *failure);

#endif
