/* The cipher of a TCP connection. */
#include "io/sockets/cipher.h"

#include <criterion/criterion.h>

enum { OFFER_AT = 4, HAS_AES = 2, LARGEST = 128 << 10 };

static struct secret secret;
static struct cipher client, server;
static uint8_t greetings[2][GREETING_SIZE];

static void greet(void) {
  cr_assert_geq(sodium_init(), 0);
  secret_set(&secret, "sixteen bytes or more", 21);
  cipher_greet(&client, &secret, true, greetings[0]);
  cipher_greet(&server, &secret, false, greetings[1]);
}

TestSuite(cipher, .init = greet);

static bool prove(void) {
  uint8_t proofs[2][PROOF_SIZE];
  struct failure failure = {0};
  cr_assert(!cipher_on_greeting(&client, greetings[1], proofs[0], &failure));
  cr_assert(!cipher_on_greeting(&server, greetings[0], proofs[1], &failure));
  bool client_believes = !cipher_on_proof(&client, proofs[1], &(struct failure){0});
  cr_assert_eq(client_believes, !cipher_on_proof(&server, proofs[0], &failure));
  return client_believes;
}

static void assert_crosses_in_place(struct cipher *from, struct cipher *to, size_t size) {
  static uint8_t clear[LARGEST], bytes[LARGEST + CIPHER_OVERHEAD];
  memset(clear, 'x', size);
  size_t crossed = cipher_seal(from, bytes, memcpy(bytes, clear, size), size);
  cr_assert(crossed == size + CIPHER_OVERHEAD && (size < 8 || memcmp(bytes, clear, size) != 0));
  cr_assert(cipher_open(to, bytes, bytes, &crossed));
  cr_assert(crossed == size && memcmp(bytes, clear, size) == 0);
}

static void assert_all_sizes_cross(void) {
  for (size_t size = 0; size <= LARGEST; size += size < 300 ? 1 : 13077) {
    assert_crosses_in_place(&client, &server, size);
    assert_crosses_in_place(&server, &client, size);
  }
}

Test(cipher, uses_aes_where_both_have_it) {
  cr_assert(prove());
  cr_assert_eq(client.uses_aes, crypto_aead_aes256gcm_is_available());
  assert_all_sizes_cross();
}

Test(cipher, does_without_aes_where_one_lacks_it) {
  greetings[0][OFFER_AT] = client.greeting[OFFER_AT] &= ~HAS_AES;
  cr_assert(prove() && !server.uses_aes);
  assert_all_sizes_cross();
}

Test(cipher, notices_offers_that_were_changed_on_the_way) {
  if (!crypto_aead_aes256gcm_is_available())
    cr_skip_test("this CPU has no AES");
  greetings[0][OFFER_AT] &= ~HAS_AES;
  greetings[1][OFFER_AT] &= ~HAS_AES;
  cr_assert_not(prove());
}

Test(cipher, refuses_a_message_that_is_repeated_reflected_or_short) {
  cr_assert(prove());
  uint8_t sealed[4 + CIPHER_OVERHEAD], out[4];
  cipher_seal(&client, sealed, (const uint8_t *)"rows", 4);
  struct cipher unharmed = server;
  cr_assert_not(cipher_open(&unharmed, out, sealed, &(size_t){CIPHER_OVERHEAD - 1}));
  cr_assert_not(cipher_open(&client, out, sealed, &(size_t){sizeof sealed}));
  cr_assert(cipher_open(&server, out, sealed, &(size_t){sizeof sealed}));
  cr_assert_not(cipher_open(&server, out, sealed, &(size_t){sizeof sealed}));
}

Test(cipher, moves_on_to_new_keys) {
  cr_assert(prove());
  struct aead_key first = client.sending.key;
  for (size_t i = 0; i < MESSAGES_A_KEY; i++)
    assert_crosses_in_place(&client, &server, 1);
  cr_assert_arr_neq(first.chacha, client.sending.key.chacha, sizeof first.chacha);
}
