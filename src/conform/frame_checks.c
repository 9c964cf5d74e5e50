/* Checks of what a switch relays, answers and leaves alone. */
#include "conform/checks.h"
#include "core/base/text.h"

#include <stdio.h>

void check_attach(struct trial_lease *lease, struct trial_channel *channel) {
  (void)channel;
  struct trial *trial = lease->trial;
  trial_probe(trial, header_of_lease(lease, FRAME_ATTACH), MIN_FRAME_LIMIT);
  const ask_layout *layout = &trial->layout;
  snprintf(trial->note, sizeof trial->note, "%s: %u/%u/%u, %s rows, %u cells of %u bits",
           text_show(lease->terms.backend, strlen(lease->terms.backend)).text, layout->singles,
           layout->pairs, layout->quads, layout->full_rows ? "full" : "packed", lease->terms.cells,
           layout->cell_bits);
}

void check_relays(struct trial_lease *lease, struct trial_channel *channel) {
  (void)lease;
  static const size_t bodies[] = {ACK_SIZE, 2 * ACK_SIZE, FULL_ROW_SIZE, FULL_ROW_SIZE + 4};
  for (size_t kind = 0; kind < COUNT_OF(relayed_types); kind++)
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
      send_to_relay(channel, relayed_types[kind], i % 2 ? FLAG_CONGESTED : 0,
                    HEADER_SIZE + bodies[i]);
  send_to_relay(channel, FRAME_PROBE_ACK, FLAG_CROSSED, HEADER_SIZE + ACK_SIZE);
}

void check_swap(struct trial_lease *lease, struct trial_channel *channel) {
  for (int round = 0; round < 3; round++) {
    swap_copies(lease);
    request(lease, FRAME_SWAP, 0, 0);
    request(lease, FRAME_SWAP, -1, 0);
    request(lease, FRAME_SWAP, 2, 0);
    request(lease, FRAME_SWAP, 0x10001, 0);
    struct header attach = header_of_lease(lease, FRAME_ATTACH);
    attach.epoch++;
    trial_probe(lease->trial, attach, SHORT_FRAME);
    send_to_relay(channel, FRAME_ROWS_ACK, 0, HEADER_SIZE + 16);
  }
}

void check_largest_frame(struct trial_lease *lease, struct trial_channel *channel) {
  struct trial *trial = lease->trial;
  size_t largest = trial->path.frame_limit;
  snprintf(trial->note, sizeof trial->note, "%zu bytes", largest);
  trial_probe(trial, header_of_lease(lease, FRAME_ATTACH), largest);
  trial_probe(trial, header_of_channel(channel, FRAME_PROBE), largest);
  send_to_relay(channel, FRAME_ROWS_ACK, 0, largest);
  if (trial->layout.full_rows)
    return;
  /* Rows that are spent and rows that are left, and then more cells than one reply holds. */
  struct row rows[MOST_ROWS_A_FRAME];
  for (unsigned round = 0; round < 4; round++) {
    for (unsigned i = 0; i < COUNT_OF(rows); i++) {
      rows[i] = next_row(channel, round == 3 ? 1 : ALL_GROUPS, 2 * i & (lease->terms.cells - 1), i);
      if (round && i % 3 == 0)
        row_flip(&rows[i], lease, i % ROW_SLOTS, 31);
    }
    send_rows(channel, rows, COUNT_OF(rows));
    send_rows(channel, rows, COUNT_OF(rows));
  }
  swap_copies(lease);
  sweep_all(lease, FRAME_READ);
  sweep_all(lease, FRAME_CLEAR);
}

typedef void spoil_fn(struct trial *trial, struct header *header, unsigned way);

/* If a spoilt frame had any effect, the true row would be a repeat, or the drain would show it. */
static void send_spoilt_frames(struct trial_channel *channel, spoil_fn *spoil, unsigned ways) {
  struct trial_lease *lease = channel->lease;
  struct trial *trial = lease->trial;
  send_row(channel, next_row(channel, ALL_GROUPS, 0, 1));
  swap_copies(lease);
  for (unsigned way = 0; way < ways; way++) {
    struct header of_channel = header_of_channel(channel, FRAME_PROBE);
    struct header of_lease = header_of_lease(lease, FRAME_CLEAR);
    spoil(trial, &of_channel, way);
    spoil(trial, &of_lease, way);
    trial_probe(trial, of_channel, SHORT_FRAME);
    struct row row = next_row(channel, ALL_GROUPS, 0, 100);
    send_rows_as(trial, of_channel, &row, 1);
    send_row(channel, row);
    request_as(lease, of_lease, 0, 1);
    of_lease.type = FRAME_SWAP;
    of_lease.epoch += of_lease.epoch == lease->epoch;
    request_as(lease, of_lease, 0, 1);
  }
  request(lease, FRAME_READ, 0, 0);
  request(lease, FRAME_CLEAR, 0, 0);
  drain_usual(lease);
}

static const uint64_t token_errors[] = {1, 0x80, 0x100, UINT64_C(1) << 32, UINT64_C(1) << 63};
static const uint32_t index_errors[] = {1, 0x100, 0x10000, UINT32_MAX};

static void spoil_token(struct trial *trial, struct header *header, unsigned way) {
  const struct trial_lease *lease = trial->leases;
  if (way < COUNT_OF(token_errors)) {
    trial_listen(trial, header->generation ^= token_errors[way]);
  } else if ((way -= COUNT_OF(token_errors)) < COUNT_OF(index_errors)) {
    header->index ^= index_errors[way];
  } else {
    struct header other = frame_is_of_lease(header->type) ? header_of_channel(lease->channels, 0)
                                                          : header_of_lease(lease, 0);
    header->generation = other.generation;
    header->index = other.index;
  }
}

void check_wrong_tokens(struct trial_lease *lease, struct trial_channel *channel) {
  (void)lease;
  send_spoilt_frames(channel, spoil_token, COUNT_OF(token_errors) + COUNT_OF(index_errors) + 1);
}

static void stamp(struct trial *trial, struct header *header, unsigned way) {
  (void)trial;
  header->flags = FLAG_STAMPED | (way ? FLAG_CONGESTED : 0);
  header->epoch = UNREACHED_EPOCH;
}

void check_stamped_frames(struct trial_lease *lease, struct trial_channel *channel) {
  (void)lease;
  send_spoilt_frames(channel, stamp, 2);
}
