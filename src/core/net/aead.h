/* libsodium's two AEADs behind one key. AES-256-GCM is the faster, but only some CPUs have it. */
#ifndef ASK_NET_AEAD_H
#define ASK_NET_AEAD_H

#include "core/base/base.h"

#include <sodium.h>

enum { AEAD_SECRET_SIZE = 32, AEAD_NONCE_SIZE = 12, AEAD_TAG_SIZE = 16 };

struct aead_key {
  crypto_aead_aes256gcm_state aes;
  uint8_t chacha[crypto_aead_chacha20poly1305_ietf_KEYBYTES];
};

/* What is encrypted or decrypted. `out` may be `in`. */
struct aead_text {
  bool uses_aes;
  uint8_t nonce[AEAD_NONCE_SIZE];
  const uint8_t *header; /* Authenticated, but not encrypted. */
  size_t header_size;
  uint8_t *out;
  const uint8_t *in;
  size_t size;
};

/* Keyed BLAKE2b, for a secret of another purpose. `out` may be `secret`. */
void aead_derive_secret(uint8_t out[AEAD_SECRET_SIZE], const uint8_t secret[AEAD_SECRET_SIZE],
                        const void *context, size_t size);
/* The key's AES half is of use only `with_aes`, which needs a CPU that has it. */
void aead_derive_key(struct aead_key *key, const uint8_t secret[AEAD_SECRET_SIZE],
                     const void *context, size_t size, bool with_aes);

void aead_encrypt(const struct aead_key *key, const struct aead_text *text,
                  uint8_t tag[AEAD_TAG_SIZE]);
bool aead_decrypt(const struct aead_key *key, const struct aead_text *text,
                  const uint8_t tag[AEAD_TAG_SIZE]);

#endif
