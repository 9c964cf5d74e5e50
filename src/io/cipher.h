/* Greets the peer of a control connection and, given a secret, authenticates and encrypts it with
 * libsodium: crypto_kx on fresh key pairs, the secret hashed into both keys, then secretstream. */
#ifndef ASK_IO_CIPHER_H
#define ASK_IO_CIPHER_H

#include "core/base/failure.h"

#include <sodium.h>

enum {
  GREETING_VERSION_SIZE = 4, /* The part that is the same in every version. */
  GREETING_SIZE = 5 + crypto_kx_PUBLICKEYBYTES,
  CIPHER_OVERHEAD = crypto_secretstream_xchacha20poly1305_ABYTES,
  PROOF_SIZE = crypto_secretstream_xchacha20poly1305_HEADERBYTES + CIPHER_OVERHEAD,
};

struct secret {
  bool is_set;
  uint8_t key[crypto_generichash_KEYBYTES];
};

struct cipher {
  const struct secret *secret;
  bool dialled;
  uint8_t public_key[crypto_kx_PUBLICKEYBYTES], private_key[crypto_kx_SECRETKEYBYTES];
  uint8_t receiving_key[crypto_secretstream_xchacha20poly1305_KEYBYTES];
  crypto_secretstream_xchacha20poly1305_state sending, receiving;
};

void secret_set(struct secret *secret, const void *bytes, size_t size);

void cipher_greet(struct cipher *cipher, const struct secret *secret, bool dialled,
                  uint8_t greeting[GREETING_SIZE]);
int greeting_check_version(const uint8_t greeting[GREETING_VERSION_SIZE], struct failure *failure);
/* Of a greeting whose version is ours. With a secret, each side then sends its proof. */
int cipher_on_greeting(struct cipher *cipher, const uint8_t greeting[GREETING_SIZE],
                       uint8_t proof[PROOF_SIZE], struct failure *failure);
int cipher_on_proof(struct cipher *cipher, const uint8_t proof[PROOF_SIZE],
                    struct failure *failure);

/* Without a secret, these copy. Sealing adds at most CIPHER_OVERHEAD, and opening never adds. */
size_t cipher_seal(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t size);
bool cipher_open(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t *size);

#endif
