/* A key's fingerprint, from its parts as they travel. It must equal what slot_key_decode() and
 * short_key_hash() give, which need a C library and a 128-bit product. */
#ifndef ASK_XDP_KERNEL_FINGERPRINT_H
#define ASK_XDP_KERNEL_FINGERPRINT_H

#include "backends/xdp/kernel/maps.h"

enum { KEY_MARK = 0xC0 };
#define SCRAMBLE_OFFSET 0x632BE59BD9B4E019

static __always_inline __u32 unscramble32(__u32 x) {
  x = (x ^ x >> 16) * 0xA5CB9243U;
  return (x ^ x >> 16) * 0xE8B2F51U - (__u32)SCRAMBLE_OFFSET;
}

static __always_inline __u64 unscramble64(__u64 x) {
  x *= 0xCFEE444D8B59A89B;
  return (x ^ x >> 32) * 0xF1DE83E19937733D - SCRAMBLE_OFFSET;
}

static __always_inline __u64 fold_multiply(__u64 a, __u64 b) {
  __u64 a_low = (__u32)a, a_high = a >> 32, b_low = (__u32)b, b_high = b >> 32;
  __u64 first = a_high * b_low + (a_low * b_low >> 32), second = a_low * b_high + (__u32)first;
  return a * b ^ (a_high * b_high + (first >> 32) + (second >> 32));
}

/* `head` has the first one or two parts, and `tail` a quad's others, each as a number. A function
 * of its own, so that the verifier goes through it once. */
__noinline __u64 fingerprint_of(__u64 head, __u64 tail, __u32 width) {
  __u64 low = width == 1 ? unscramble32((__u32)head) : unscramble64(head), high;
  if (width == 4) {
    low ^= tail;
    high = unscramble64(tail);
  } else {
    __u32 room = width == 1 ? 4 : 8;
    __u64 last = low >> (8 * room - 8), size = MIN(last - KEY_MARK, room);
    low ^= size < room ? last << (8 * room - 8) : 0;
    high = (KEY_MARK + size) << 56;
  }
  return fold_multiply(fold_multiply(low ^ 0x243F6A8885A308D3, high ^ 0x13198A2E03707344),
                       0x9E3779B97F4A7C15);
}

#endif
