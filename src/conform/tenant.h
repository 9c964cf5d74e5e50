/* A trial's leases and channels, on the live switch and on the reference. */
#ifndef ASK_CONFORM_TENANT_H
#define ASK_CONFORM_TENANT_H

#include "conform/trial.h"

void trial_start(struct trial *trial, struct node *node, struct trial_host *host,
                 const struct trial_config *config);
void trial_stop(struct trial *trial);
/* Leases and attaches. If the switch lacks the operator, the check is skipped. */
void trial_lease(struct trial_lease *lease, ask_op op, uint32_t cells);
/* Gets a channel, and probes it so that a switch that is a hop knows the sender. */
void trial_grant(struct trial_channel *channel);
/* These two accept what is not held. */
void trial_revoke(struct trial_channel *channel);
void trial_release(struct trial_lease *lease);

#endif
