#include "core/election.h"

#include "core/slot_key.h"

enum { MOST_CANDIDATES = 300000 };

void election_init(struct election *election, ask_layout layout, uint32_t cells,
                   struct hash_seed seed) {
  *election = (struct election){.geometry = geometry_of(layout), .cells = cells};
  table_init(&election->votes, seed, 0);
}

static void forget_votes(struct election *election) {
  table_free(&election->votes);
  election->offered = 0;
}

void election_reset(struct election *election) {
  forget_votes(election);
  pages_free(&election->champions);
}

bool election_vote(struct election *election, const struct short_tuple *misses, size_t count) {
  if (election->votes.count >= MOST_CANDIDATES || !table_reserve(&election->votes, count, 0))
    return false;
  uint32_t positions[ROW_SLOTS];
  table_find_short(&election->votes, misses, count, positions);
  for (size_t i = 0; i < count; i++)
    table_entry(&election->votes, positions[i])->value++;
  return true;
}

static void challenge(struct election *election, struct short_key key, float rate) {
  const struct geometry *geometry = &election->geometry;
  struct champion challenger = {.rate = rate};
  unsigned width = slot_key_width(geometry, key);
  if (!width || !slot_key_encode(challenger.key, key, width))
    return;
  struct champion *champion = (struct champion *)election->champions.at +
                              slot_key_cell(challenger.key, election->cells) * ROW_SLOTS +
                              slot_key_slot(geometry, challenger.key, width);
  if (rate > champion->rate)
    *champion = challenger;
}

const struct champion *election_decide(struct election *election) {
  bool has_room = pages_reserve(&election->champions,
                                (size_t)election->cells * ROW_SLOTS * sizeof(struct champion));
  for (size_t i = 0; has_room && i < election->votes.count; i++) {
    const struct short_tuple *candidate = table_entry(&election->votes, i);
    /* Some cold key gets one vote in any sample. */
    challenge(election, candidate->key,
              (float)(candidate->value - 1) / (float)(election->offered + 1));
  }
  forget_votes(election);
  return election->champions.at;
}
