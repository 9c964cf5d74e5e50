/* The two ways in which ranks fail to make the same call, and the errors for them. */
#ifndef ASK_GROUP_COORDINATOR_AGREEMENT_H
#define ASK_GROUP_COORDINATOR_AGREEMENT_H

#include "core/group/coordinator/roster.h"

struct ranks_call {
  uint32_t rank;
  const struct signature *signature;
};

int check_agreement(struct ranks_call one, struct ranks_call other, struct failure *failure);

struct absence {
  uint64_t since;
  bool was_excused;
};

/* Fails the group once the absent ranks have kept the call waiting for the timeout. */
void check_absence(struct absence *absence, const struct roster *roster, const bool *is_absent,
                   struct ranks_call call);

#endif
