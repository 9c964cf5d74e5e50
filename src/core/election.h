/* Finds the hottest key of each cell, to seed a blank copy with. The receiver sees only the keys
 * that miss, so a key is measured while it is out of its cell, and keeps that rate while it is in.
 */
#ifndef ASK_CORE_ELECTION_H
#define ASK_CORE_ELECTION_H

#include "core/layout.h"
#include "core/table.h"

struct champion {
  uint8_t key[SHORT_KEY_SIZE]; /* As the switch holds it. */
  float rate;                  /* Of the tuples offered; 0 where the cell has no champion. */
};

struct election {
  struct geometry geometry;
  uint32_t cells;
  struct table votes;
  uint64_t offered;       /* While the votes were cast. */
  struct pages champions; /* ROW_SLOTS for each index. */
};

void election_init(struct election *election, ask_layout layout, uint32_t cells,
                   struct hash_seed seed);
/* Forgets votes and champions, and stays usable. */
void election_reset(struct election *election);

/* Returns false when it has no room for more. */
bool election_vote(struct election *election, const struct short_tuple *misses, size_t count);
/* Lets the keys with votes challenge the champions. Returns these, or NULL without memory. */
const struct champion *election_decide(struct election *election);

#endif
