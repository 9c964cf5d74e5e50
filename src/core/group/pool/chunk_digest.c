#include "core/group/pool/chunk_digest.h"

#define MIDDLE (UINT64_C(1) << 52)

static uint64_t weights[howmany(LARGEST_CHUNK, 8)];

uint64_t digest_hash(uint64_t number) {
  uint64_t mixed = (number + 1) * 0x9E3779B97F4A7C15;
  mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9;
  return (mixed ^ mixed >> 27) * 0x94D049BB133111EB >> 12;
}

/* Each is a difference of neighbouring hashes, so any number of them sum in one step. */
__attribute__((constructor)) static void fill_weights(void) {
  for (size_t i = 0; i < COUNT_OF(weights); i++)
    weights[i] = MIDDLE + digest_hash(i + 1) - digest_hash(i);
}

const uint64_t *digest_weights(void) {
  return weights;
}

uint64_t digest_sum_of_weights(size_t count) {
  return count * MIDDLE + digest_hash(count) - digest_hash(0);
}

/* Eight bytes count as one number, so one multiplication serves them all. A flipped sign bit makes
 * an integer unsigned, and adds to it what the end takes off again. */
uint64_t digest_of_integers(const uint8_t *data, size_t size, uint64_t signs) {
  unsigned __int128 even = 0, odd = 0;
  size_t i = 0;
  for (; i + 2 <= size / 8; i += 2) {
    even += (unsigned __int128)weights[i] * (load64(data + 8 * i) ^ signs);
    odd += (unsigned __int128)weights[i + 1] * (load64(data + 8 * i + 8) ^ signs);
  }
  for (; 8 * i < size; i++)
    even += (unsigned __int128)weights[i] *
            ((i < size / 8 ? load64(data + 8 * i) : load_tail(data, size)) ^ signs);
  odd += (unsigned __int128)digest_sum_of_weights(i) * (DIGEST_PRIME - signs % DIGEST_PRIME);
  return (uint64_t)((even + odd) % DIGEST_PRIME);
}
