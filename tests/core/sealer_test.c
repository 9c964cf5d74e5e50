/* Sealed frames, against a reading of sealer.h's format that uses libsodium alone. */
#include "core/net/sealer.h"
#include "support/random.h"

#include <criterion/criterion.h>

enum { BODY_SIZE = 24, CLEAR_SIZE = HEADER_SIZE + BODY_SIZE, SEALED_SIZE = CLEAR_SIZE + 28 };
#define TOKEN UINT64_C(0x1122334455667788)

static const uint8_t secret[AEAD_SECRET_SIZE] = "a secret", body[BODY_SIZE] = "salary of the chief";
static const ask_address here = {ADDRESS_IPV4, .port = 1, .ip = {192, 0, 2, 1}},
                         there = {ADDRESS_IPV4, .port = 1, .ip = {192, 0, 2, 2}},
                         elsewhere = {ADDRESS_IPV4, .port = 2, .ip = {192, 0, 2, 1}};

struct sealed {
  uint8_t bytes[SEALED_SIZE];
};

struct end {
  struct sealer sealer;
  struct origins *origins;
  ask_address said_from;
};

static struct end near, far;

static void set_up(void) {
  cr_assert_geq(sodium_init(), 0);
  sealer_init(&near.sealer, secret, 11, crypto_aead_aes256gcm_is_available());
  sealer_init(&far.sealer, secret, 22, crypto_aead_aes256gcm_is_available());
}

static void tear_down(void) {
  origins_free(&near.origins);
  origins_free(&far.origins);
}

TestSuite(sealer, .init = set_up, .fini = tear_down);

static struct sealed seal_as(struct end *from, uint8_t type, const ask_address *to) {
  struct sealed sealed;
  struct header header = {type, FLAG_STAMPED, TOKEN, 3, 4, .offered = 5};
  sealer_seal(&from->sealer, sealed.bytes, &(struct frame){header, body, BODY_SIZE}, to);
  return sealed;
}

static struct sealed seal(void) {
  return seal_as(&near, FRAME_ROWS, &there);
}

static bool opens_at(struct end *end, struct sealed sealed, const ask_address *from) {
  uint8_t out[SEALED_SIZE];
  ask_frame raw = {sealed.bytes, SEALED_SIZE, .peer = *from};
  struct frame frame, again;
  if (!frame_parse(&frame, raw.data, raw.size) ||
      !sealer_open(&end->sealer, &end->origins, out, &raw, &frame))
    return false;
  cr_assert(raw.size == CLEAR_SIZE && frame_parse(&again, raw.data, raw.size));
  cr_assert(again.header.flags == FLAG_STAMPED && frame.header.flags == FLAG_STAMPED);
  cr_assert(frame.body == again.body && frame.body_size == BODY_SIZE);
  cr_assert_arr_eq(frame.body, body, BODY_SIZE);
  end->said_from = raw.peer;
  return true;
}

static bool opens(struct sealed sealed) {
  return opens_at(&far, sealed, &here);
}

static bool uses_aes(struct sealed sealed) {
  return sealed.bytes[CLEAR_SIZE + 8] >> 7;
}

static void introduce(void) {
  cr_assert(opens_at(&near, seal_as(&far, FRAME_PROBE_ACK, &here), &there));
}

static void assert_as_documented(struct sealed sealed, uint32_t counter) {
  const uint8_t *seal = sealed.bytes + CLEAR_SIZE;
  uint8_t name[12], keys[64], nonce[12], out[BODY_SIZE];
  memcpy(name, seal, sizeof name);
  name[8] &= 0x7F;
  crypto_generichash(keys, sizeof keys, name, sizeof name, secret, sizeof secret);
  store_be64(nonce, TOKEN);
  store_be32(nonce + 8, counter);
  cr_assert_eq(load_be64(seal), 11);
  cr_assert_eq(load_be16(sealed.bytes + 6), SEALED_SIZE);
  cr_assert_eq(load_be32(sealed.bytes + 28), counter);
  cr_assert_eq(sealed.bytes[4], 128 | FLAG_STAMPED);
  cr_assert_eq((uses_aes(sealed) ? crypto_aead_aes256gcm_decrypt_detached
                                 : crypto_aead_chacha20poly1305_ietf_decrypt_detached)(
                   out, NULL, sealed.bytes + 32, BODY_SIZE, seal + 12, sealed.bytes, 32, nonce,
                   keys + (uses_aes(sealed) ? 32 : 0)),
               0);
  cr_assert_arr_eq(out, body, BODY_SIZE);
}

Test(sealer, follows_the_protocol_with_either_cipher) {
  assert_as_documented(seal(), 1);
  introduce();
  assert_as_documented(seal(), 2);
}

Test(sealer, notices_any_changed_bit_and_is_none_the_worse) {
  /* As the first frame of its origin, as a later one, and with the other cipher. */
  for (int round = 0; round < 3; round++) {
    if (round == 2)
      introduce();
    struct sealed sealed = seal();
    for (size_t bit = 0; bit < 8 * (size_t)SEALED_SIZE; bit++) {
      struct sealed changed = sealed;
      changed.bytes[bit / 8] ^= 1U << bit % 8;
      cr_assert_not(opens(changed), "bit %zu", bit);
    }
    cr_assert(opens(sealed));
  }
}

Test(sealer, refuses_another_secret) {
  sealer_init(&near.sealer, (const uint8_t[AEAD_SECRET_SIZE]){1}, 11, false);
  cr_assert_not(opens(seal()));
}

Test(sealer, takes_each_frame_once_within_its_window) {
  enum { FRAMES = 20000 };
  static struct sealed frames[FRAMES];
  static bool is_taken[FRAMES];
  for (size_t i = 0; i < FRAMES; i++)
    frames[i] = seal();
  struct random random = {1};
  for (size_t latest = 0; latest < FRAMES - 3 * REPLAY_WINDOW;) {
    size_t ahead = random_percent(&random, 1) ? random_skewed(&random, 2048) : 1;
    size_t behind = random_percent(&random, 20) ? REPLAY_WINDOW - 2 + random_below(&random, 4)
                                                : random_below(&random, 1200);
    size_t i = random_percent(&random, 10) ? latest + ahead : latest - MIN(latest, behind);
    bool is_due = !is_taken[i] && i + REPLAY_WINDOW > latest;
    cr_assert_eq(opens(frames[i]), is_due, "frame %zu after %zu", i, latest);
    is_taken[i] |= is_due;
    latest = MAX(latest, i);
  }
}

Test(sealer, learns_an_address_only_from_the_latest_frame) {
  struct sealed held_back = seal();
  cr_assert(opens(seal()));
  cr_assert(opens_at(&far, held_back, &elsewhere));
  cr_assert(address_equal(&far.said_from, &here));
  cr_assert(opens_at(&far, seal(), &elsewhere));
  cr_assert(address_equal(&far.said_from, &elsewhere));
}

Test(sealer, keeps_many_origins_of_one_token_apart) {
  static struct sealed frames[300];
  for (size_t i = 0; i < COUNT_OF(frames); i++) {
    sealer_init(&near.sealer, secret, (i + 1) * 48, false);
    cr_assert(opens(frames[i] = seal()));
    cr_assert(!i || memcmp(frames[i].bytes + HEADER_SIZE, frames[0].bytes + HEADER_SIZE, 8) != 0);
  }
  for (size_t i = 0; i < COUNT_OF(frames); i++)
    cr_assert_not(opens(frames[i]));
}

Test(sealer, takes_new_keys_and_never_goes_back) {
  near.sealer.frames_in_phase = FRAMES_A_PHASE - 2;
  struct sealed first = seal(), last = seal(), next = seal();
  assert_as_documented(next, 1);
  cr_assert_arr_neq(next.bytes + HEADER_SIZE, first.bytes + HEADER_SIZE, BODY_SIZE);
  cr_assert(opens(first) && opens(last) && opens(next));
  cr_assert_not(opens(first) || opens(last) || opens(next));
  cr_assert(opens(seal()));
}

Test(sealer, uses_aes_only_for_a_peer_that_has_shown_it) {
  if (!near.sealer.has_aes)
    cr_skip_test("this CPU has no AES");
  cr_assert_not(uses_aes(seal()));
  introduce();
  cr_assert(uses_aes(seal()) && opens(seal()));
  cr_assert_not(uses_aes(seal_as(&near, FRAME_ROWS, &elsewhere)));

  /* A process on an older CPU takes over the address. */
  struct sealed of_newer_cpu = seal_as(&far, FRAME_ROWS_ACK, &here);
  sealer_init(&far.sealer, secret, 33, false);
  origins_free(&far.origins);
  cr_assert_not(opens(seal()));
  static const uint8_t questions[] = {FRAME_PROBE, FRAME_ATTACH, FRAME_QUERY};
  for (size_t i = 0; i < COUNT_OF(questions); i++)
    cr_assert(opens(seal_as(&near, questions[i], &there)));
  introduce();
  cr_assert(opens(seal()));
  cr_assert(opens_at(&near, of_newer_cpu, &there));
  cr_assert(opens(seal()));
}
