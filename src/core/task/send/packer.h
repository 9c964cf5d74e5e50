/* Packs one partition's tuples into rows while a switch can use them, and otherwise into records.
 */
#ifndef ASK_TASK_SEND_PACKER_H
#define ASK_TASK_SEND_PACKER_H

#include "core/agg/scatter.h"
#include "core/wire/layout.h"

#include <stdatomic.h>

/* The rows that a route takes just now. All zero is none. */
struct row_format {
  _Alignas(8) uint8_t singles;
  uint8_t pairs, quads;
  bool is_uniform;        /* The switch takes rows of one width, with short values. */
  uint32_t largest_value; /* In magnitude. */
};

struct packing_terms {
  uint32_t shards;
  _Atomic(struct row_format) format; /* Changes under the lanes, as switches come and go. */
};

struct packer {
  const struct packing_terms *terms;
  struct scatter records;
  bool out_of_memory;
  struct row_format format;
  struct geometry geometry;
  int64_t neutral;

  uint32_t depth;   /* Rows that wait at most. */
  uint8_t *waiting; /* Each group's queue of encoded tuples, from 8 * depth * its first slot.
 For uniform rows, each width has one queue, in the place of a quarter of the slots. */
  uint32_t queued[ROW_SLOTS];
  uint64_t waiting_digest;
  uint32_t size_as_records; /* Of what has come since the last block of rows. */
  bool has_negative;
};

/* The more partitions, the less each packer may hold. Allocates on first use. */
void packer_init(struct packer *packer, const struct packing_terms *terms,
                 const struct schema *schema, uint32_t partition, uint32_t partitions,
                 struct block_queue *out);
void packer_free(struct packer *packer);

/* For a schema of one word. */
void packer_add_tuples(struct packer *packer, const struct short_tuple *tuples, size_t count);
void packer_add_narrow(struct packer *packer, struct short_key key, uint64_t fingerprint,
                       const int64_t *words);
void packer_add_wide(struct packer *packer, struct long_key key, uint64_t fingerprint,
                     const int64_t *words);
void packer_change_format(struct packer *packer, struct row_format format);
void packer_add_entry(struct packer *packer, const struct table *table, size_t position,
                      uint64_t fingerprint);
void packer_flush(struct packer *packer);

static inline bool packer_has_lost_any(const struct packer *packer) {
  return packer->out_of_memory || packer->records.out_of_memory;
}

/* Takes up the route's format, as it is now. */
static inline void packer_update(struct packer *packer) {
  struct row_format format = atomic_load_explicit(&packer->terms->format, memory_order_relaxed);
  if (UNLIKELY(memcmp(&format, &packer->format, sizeof format) != 0))
    packer_change_format(packer, format);
}

#endif
