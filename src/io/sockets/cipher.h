/* Greets the peer of a TCP connection and, given a secret, authenticates and encrypts it with
 * libsodium: crypto_kx on fresh key pairs, the secret and both greetings hashed into the keys, then
 * an AEAD whose nonce counts the messages. */
#ifndef ASK_IO_SOCKETS_CIPHER_H
#define ASK_IO_SOCKETS_CIPHER_H

#include "core/base/failure.h"
#include "core/net/aead.h"

enum {
  GREETING_VERSION_SIZE = 4, /* The part that is the same in every version. */
  GREETING_SIZE = 5 + crypto_kx_PUBLICKEYBYTES,
  CIPHER_OVERHEAD = AEAD_TAG_SIZE,
  PROOF_SIZE = CIPHER_OVERHEAD,
  MESSAGES_A_KEY = 1 << 16, /* Then the next key follows, well within AES-GCM's limits. */
};

struct secret {
  bool is_set;
  uint8_t for_streams[AEAD_SECRET_SIZE], for_frames[AEAD_SECRET_SIZE];
};

struct cipher_direction {
  uint8_t next_secret[AEAD_SECRET_SIZE];
  struct aead_key key;
  uint64_t messages;
};

struct cipher {
  const struct secret *secret;
  bool dialled, uses_aes;
  uint8_t greeting[GREETING_SIZE], private_key[crypto_kx_SECRETKEYBYTES];
  struct cipher_direction sending, receiving;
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

/* `out` is `in`, or lies apart from it. Without a secret, these only copy. Sealing adds at most
 * CIPHER_OVERHEAD at the end, and opening never adds. */
size_t cipher_seal(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t size);
bool cipher_open(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t *size);

#endif
