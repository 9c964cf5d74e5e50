#include "core/group/rank/paths/handover.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { CHUNKS_A_TRIAL = 256, TRIALS_A_CYCLE = 16, SMALLEST_PAST_CACHE = 8192 };

/* A trial that spans two calls includes the pause between them, and does not count. */
void handover_note_chunk(struct handover *self, uint64_t number, uint64_t call, uint64_t now) {
  if (number % CHUNKS_A_TRIAL)
    return;
  if (call == self->call) {
    self->times[self->keeps_in_cache] = now - self->began_at;
    self->keeps_in_cache =
        (self->times[true] < self->times[false]) != !(++self->trials % TRIALS_A_CYCLE);
  }
  self->call = call;
  self->began_at = now;
}

#ifdef __x86_64__
/* Returns how many bytes it did. */
__attribute__((target("avx2"))) static size_t copy_past_cache(uint8_t *to, const uint8_t *from,
                                                              size_t size) {
  size_t at = 0;
  for (; at + sizeof(__m256i) <= size; at += sizeof(__m256i))
    _mm256_stream_si256((void *)(to + at), _mm256_loadu_si256((const void *)(from + at)));
  _mm_sfence();
  return at;
}
#endif

void handover_copy(const struct handover *self, uint8_t *to, const uint8_t *from, size_t size) {
  size_t at = 0;
  if (!self->keeps_in_cache && size >= SMALLEST_PAST_CACHE) {
#ifdef __x86_64__
    at = __builtin_cpu_supports("avx2") ? copy_past_cache(to, from, size) : 0;
#endif
  }
  memcpy(to + at, from + at, size - at);
}
