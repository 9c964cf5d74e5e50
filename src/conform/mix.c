/* A long, seeded run of everything at once, from senders that keep the protocol's rules. */
#include "conform/checks.h"

#include <stdlib.h>

enum { HISTORY = 4 * WINDOW_SIZE, SENDERS = 3, MOST_ROWS = 24 };

struct dice {
  unsigned short state[3];
};

/* A row is made again from its seq and its epoch, so a resent row is the same. */
struct mixer {
  struct trial_channel *channel;
  uint64_t seed;
  uint32_t epochs[HISTORY];
  uint32_t rows; /* Made so far, up to HISTORY. */
  bool holds_one_back;
  uint32_t held_seq;
};

static struct dice dice_of(uint64_t seed) {
  seed = (seed ^ seed >> 32) * 0x9E3779B97F4A7C15;
  seed = (seed ^ seed >> 29) * 0x9E3779B97F4A7C15;
  return (struct dice){{seed >> 16 & 0xFFFF, seed >> 32 & 0xFFFF, seed >> 48}};
}

static uint32_t roll_word(struct dice *dice) {
  return (uint32_t)jrand48(dice->state);
}

static uint32_t roll(struct dice *dice, uint32_t bound) {
  return (uint32_t)((uint64_t)roll_word(dice) * bound >> 32);
}

static uint32_t roll_cell(struct dice *dice, const struct trial_lease *lease) {
  return roll(dice, 4) ? usual_cell(lease, roll(dice, USUAL_CELLS))
                       : roll(dice, lease->terms.cells);
}

/* Sparse rows are often spent whole, and dense ones seldom. */
static uint32_t roll_groups(struct dice *dice) {
  uint32_t groups = ALL_GROUPS;
  for (uint32_t thinnings = roll(dice, 5); thinnings; thinnings--)
    groups &= roll_word(dice);
  return groups;
}

static void roll_rivals(struct dice *dice, struct row *row, const struct trial_lease *lease) {
  for (uint32_t rivals = roll(dice, 5); rivals; rivals--) {
    unsigned slot = roll(dice, ROW_SLOTS);
    row_flip(row, lease, slot, roll(dice, 2) * 31);
  }
}

static struct row row_at(const struct mixer *mixer, uint32_t seq) {
  const struct trial_lease *lease = mixer->channel->lease;
  struct dice dice = dice_of(mixer->seed + seq);
  struct row row = {0};
  store_be32(row.bytes + ROW_SEQ_AT, seq);
  uint32_t form = lease->trial->layout.cell_bits == 64 && roll(&dice, 2)
                      ? roll(&dice, 12) << ROW_WIDTH_SHIFT
                      : 0;
  store_be32(row.bytes + ROW_EPOCH_AT, mixer->epochs[seq % HISTORY] | form);
  for (uint32_t bits = roll_groups(&dice) & lease->trial->geometry.all_heads; bits;
       bits &= bits - 1) {
    uint32_t cell = roll_cell(&dice, lease);
    row_put(&row, lease, __builtin_ctz(bits), cell,
            roll(&dice, 8) ? roll(&dice, 200) - 50 : roll_word(&dice));
  }
  roll_rivals(&dice, &row, lease);
  return row;
}

static uint32_t new_seq(struct mixer *mixer, struct dice *dice) {
  uint32_t now = mixer->channel->lease->epoch, seq = mixer->channel->next_seq++;
  const uint32_t epochs[] = {(now - 1) & ~ROW_FORM_MASK, now + 1, now | 1U << 31};
  uint32_t which = roll(dice, 16);
  mixer->epochs[seq % HISTORY] = which < COUNT_OF(epochs) ? epochs[which] : now;
  mixer->rows = MIN(mixer->rows + 1, HISTORY);
  return seq;
}

/* One row at a time is held back, and comes before the window would leave it behind. */
static uint32_t roll_seq(struct mixer *mixer, struct dice *dice) {
  if (mixer->holds_one_back &&
      (mixer->channel->next_seq - mixer->held_seq == WINDOW_SIZE || !roll(dice, 100))) {
    mixer->holds_one_back = false;
    return mixer->held_seq;
  }
  uint32_t choice = roll(dice, 100);
  if (choice < 20 && mixer->rows) {
    uint32_t behind = choice < 8    ? roll(dice, 8)
                      : choice < 12 ? WINDOW_SIZE - 4 + roll(dice, 8)
                                    : roll(dice, choice < 17 ? WINDOW_SIZE : HISTORY);
    return mixer->channel->next_seq - 1 - behind % mixer->rows;
  }
  if (choice > 95 && !mixer->holds_one_back) {
    mixer->holds_one_back = true;
    mixer->held_seq = new_seq(mixer, dice);
  }
  return new_seq(mixer, dice);
}

static void send_some_rows(struct mixer *mixer, struct dice *dice) {
  bool is_single = mixer->channel->lease->trial->layout.full_rows || roll(dice, 2);
  struct row rows[MOST_ROWS];
  size_t count = 0;
  for (uint32_t left = is_single ? 1 : 1 + roll(dice, MOST_ROWS); left; left--) {
    uint32_t seq = roll_seq(mixer, dice);
    /* No frame has a seq twice, since one ACK would stand for both. */
    for (size_t i = 0; i < count; i++) {
      if (load_be32(rows[i].bytes + ROW_SEQ_AT) == seq) {
        send_rows(mixer->channel, rows, count);
        count = 0;
      }
    }
    rows[count++] = row_at(mixer, seq);
  }
  send_rows(mixer->channel, rows, count);
}

static void act_as_receiver(struct trial_lease *lease, struct dice *dice) {
  uint32_t choice = roll(dice, 100), cell = roll_cell(dice, lease);
  int ahead = roll(dice, 5) ? 0 : (int)roll(dice, 5) - 2;
  if (choice < 3) {
    drain_usual(lease);
  } else if (choice < 8 || (choice < 15 && ahead == 1)) {
    swap_copies(lease);
  } else if (choice < 15) {
    request(lease, FRAME_SWAP, ahead, 0);
  } else if (choice < 30) {
    struct row seed = row_with(lease, roll_groups(dice), cell, 0);
    roll_rivals(dice, &seed, lease);
    send_seed(lease, ahead, cell, seed);
  } else {
    request(lease, choice < 75 ? FRAME_READ : FRAME_CLEAR, ahead, cell);
  }
}

void check_mix(struct trial_lease *lease, struct trial_channel *channel) {
  struct trial *trial = lease->trial;
  struct dice dice = dice_of(trial->config.seed + 1);
  struct mixer mixers[SENDERS] = {
      {.channel = channel + 1}, {.channel = channel + 2}, {.channel = lease[1].channels}};
  trial_lease(lease + 1, ASK_OP_SUM, TRIAL_CELLS);
  for (size_t i = 0; i < SENDERS; i++) {
    trial_grant(mixers[i].channel);
    mixers[i].seed = (uint64_t)roll_word(&dice) << 32;
  }
  for (uint64_t first = trial->frames;
       trial->frames - first < trial->config.frames && trial_goes_on(trial);) {
    struct mixer *mixer = &mixers[roll(&dice, SENDERS)];
    uint32_t choice = roll(&dice, 100);
    if (choice < 85) {
      send_some_rows(mixer, &dice);
    } else if (choice < 97) {
      act_as_receiver(mixer->channel->lease, &dice);
    } else {
      uint8_t type = relayed_types[roll(&dice, COUNT_OF(relayed_types))];
      send_to_relay(mixer->channel, type, 0, HEADER_SIZE + ACK_SIZE * (1 + roll(&dice, 64)));
    }
  }
  /* A short mix has met few cells, and does not need so long an end. */
  for (size_t i = 0; i < 2 * TRIAL_LEASES; i++) {
    swap_copies(&lease[i / 2]);
    (trial->config.frames < 4 * TRIAL_CELLS ? sweep_usual : sweep_all)(&lease[i / 2], FRAME_READ);
  }
}
