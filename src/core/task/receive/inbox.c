#include "core/task/receive/inbox.h"

#include <stdlib.h>

#define MOST_EARLY_BYTES (8 * MIB)

struct early_segment {
  size_t size;
  uint8_t bytes[];
};

enum arrival row_inbox_admit(struct row_inbox *inbox, uint32_t seq) {
  int32_t ahead = seq_diff(seq, inbox->highest);
  MARK_IF(ahead <= -WINDOW_SIZE, "receiver: stale row");
  if (ahead <= -WINDOW_SIZE)
    return ARRIVAL_DROPPED;
  for (uint32_t passed = seq - (uint32_t)MIN(MAX(ahead, 0), WINDOW_SIZE); passed != seq;) {
    passed++;
    inbox->seen[passed % WINDOW_SIZE / 64] &= ~(UINT64_C(1) << passed % 64);
  }
  if (ahead > 0)
    inbox->highest = seq;
  uint64_t *word = &inbox->seen[seq % WINDOW_SIZE / 64], bit = UINT64_C(1) << seq % 64;
  bool seen = *word & bit;
  MARK_IF(seen, "receiver: repeated row");
  *word |= bit;
  return seen ? ARRIVAL_REPEAT : ARRIVAL_NEW;
}

void bypass_inbox_init(struct bypass_inbox *inbox, size_t *early_bytes) {
  *inbox = (struct bypass_inbox){.next = FIRST_SEQ, .early_bytes = early_bytes};
}

static void drop_early(struct bypass_inbox *inbox, struct early_segment **segment) {
  *inbox->early_bytes -= (*segment)->size;
  free(*segment);
  *segment = NULL;
}

void bypass_inbox_free(struct bypass_inbox *inbox) {
  for (size_t i = 0; inbox->early && i < WINDOW_SIZE; i++)
    if (inbox->early[i])
      drop_early(inbox, &inbox->early[i]);
  free(inbox->early);
  inbox->early = NULL;
  pages_free(&inbox->partial);
}

/* As far as `known` bytes of the record tell. */
static size_t record_size(const uint8_t *record, size_t known) {
  return RECORD_HEADER_SIZE + (known < RECORD_HEADER_SIZE ? 0 : load_be16(record));
}

static void take_record(struct bypass_inbox *inbox, const uint8_t *record, struct merge *merge) {
  merge_record(merge, (struct long_key){record + RECORD_HEADER_SIZE, load_be16(record)},
               (int64_t)load_be64(record + 2));
  inbox->records++;
}

/* Returns how many of the bytes it took. */
static size_t extend_partial(struct bypass_inbox *inbox, const uint8_t *bytes, size_t size,
                             struct merge *merge) {
  size_t wanted = record_size(inbox->partial.at, inbox->partial_size);
  if (!pages_reserve(&inbox->partial, wanted)) {
    fail_no_memory(merge->failure);
    return size;
  }
  size_t taken = MIN(size, wanted - inbox->partial_size);
  memcpy((uint8_t *)inbox->partial.at + inbox->partial_size, bytes, taken);
  inbox->partial_size += taken;
  if (inbox->partial_size == record_size(inbox->partial.at, inbox->partial_size)) {
    MARK_IF(inbox->partial_size > MAX_FRAME_SIZE, "receiver: key longer than any frame");
    take_record(inbox, inbox->partial.at, merge);
    merge_release_keys(merge);
    inbox->partial_size = 0;
  }
  return taken;
}

static void read_segment(struct bypass_inbox *inbox, const uint8_t *bytes, size_t size,
                         struct merge *merge) {
  for (size_t at = 0; at < size;) {
    size_t whole = record_size(bytes + at, size - at);
    if (inbox->partial_size || whole > size - at) {
      at += extend_partial(inbox, bytes + at, size - at, merge);
    } else {
      take_record(inbox, bytes + at, merge);
      at += whole;
    }
  }
  merge_release_keys(merge);
  inbox->next++;
}

/* With no room, the segment goes unacknowledged and comes again. */
static enum arrival keep_early(struct bypass_inbox *inbox, uint32_t seq, const uint8_t *bytes,
                               size_t size) {
  if (!inbox->early && !(inbox->early = calloc(WINDOW_SIZE, sizeof(struct early_segment *))))
    return ARRIVAL_DROPPED;
  struct early_segment **segment = &inbox->early[seq % WINDOW_SIZE];
  if (*segment)
    return ARRIVAL_REPEAT;
  if (*inbox->early_bytes + size > MOST_EARLY_BYTES ||
      !(*segment = malloc(sizeof **segment + size)))
    return ARRIVAL_DROPPED;
  MARK("receiver: segment out of turn");
  (*segment)->size = size;
  memcpy((*segment)->bytes, bytes, size);
  *inbox->early_bytes += size;
  return ARRIVAL_NEW;
}

enum arrival bypass_inbox_admit(struct bypass_inbox *inbox, uint32_t seq, const uint8_t *bytes,
                                size_t size, struct merge *merge) {
  int32_t ahead = seq_diff(seq, inbox->next);
  if (ahead < 0)
    return ARRIVAL_REPEAT;
  if (ahead >= WINDOW_SIZE)
    return ARRIVAL_DROPPED;
  if (ahead > 0)
    return keep_early(inbox, seq, bytes, size);
  read_segment(inbox, bytes, size, merge);
  while (inbox->early && inbox->early[inbox->next % WINDOW_SIZE]) {
    struct early_segment **segment = &inbox->early[inbox->next % WINDOW_SIZE];
    read_segment(inbox, (*segment)->bytes, (*segment)->size, merge);
    drop_early(inbox, segment);
  }
  return ARRIVAL_NEW;
}
