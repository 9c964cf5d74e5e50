#include "core/net/aead.h"

void aead_derive_secret(uint8_t out[AEAD_SECRET_SIZE], const uint8_t secret[AEAD_SECRET_SIZE],
                        const void *context, size_t size) {
  crypto_generichash(out, AEAD_SECRET_SIZE, context, size, secret, AEAD_SECRET_SIZE);
}

void aead_derive_key(struct aead_key *key, const uint8_t secret[AEAD_SECRET_SIZE],
                     const void *context, size_t size, bool with_aes) {
  uint8_t halves[sizeof key->chacha + crypto_aead_aes256gcm_KEYBYTES];
  crypto_generichash(halves, sizeof halves, context, size, secret, AEAD_SECRET_SIZE);
  memcpy(key->chacha, halves, sizeof key->chacha);
  if (with_aes)
    crypto_aead_aes256gcm_beforenm(&key->aes, halves + sizeof key->chacha);
  sodium_memzero(halves, sizeof halves);
}

void aead_encrypt(const struct aead_key *key, const struct aead_text *text,
                  uint8_t tag[AEAD_TAG_SIZE]) {
  if (text->uses_aes)
    crypto_aead_aes256gcm_encrypt_detached_afternm(text->out, tag, NULL, text->in, text->size,
                                                   text->header, text->header_size, NULL,
                                                   text->nonce, &key->aes);
  else
    crypto_aead_chacha20poly1305_ietf_encrypt_detached(text->out, tag, NULL, text->in, text->size,
                                                       text->header, text->header_size, NULL,
                                                       text->nonce, key->chacha);
}

bool aead_decrypt(const struct aead_key *key, const struct aead_text *text,
                  const uint8_t tag[AEAD_TAG_SIZE]) {
  if (text->uses_aes)
    return !crypto_aead_aes256gcm_decrypt_detached_afternm(text->out, NULL, text->in, text->size,
                                                           tag, text->header, text->header_size,
                                                           text->nonce, &key->aes);
  return !crypto_aead_chacha20poly1305_ietf_decrypt_detached(text->out, NULL, text->in, text->size,
                                                             tag, text->header, text->header_size,
                                                             text->nonce, key->chacha);
}
