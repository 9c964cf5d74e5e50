/* The bundled libsodium is hidden, so these lend its cipher to libask/torch/_seals.py. */
#include <ask/ask.h>
#include <sodium.h>

/* Both write to `out`, and return 0 unless the message has been changed. */
typedef int cipher_fn(uint8_t *out, const uint8_t *in, size_t size, const uint8_t *context,
                      size_t context_size, const uint8_t *nonce, const uint8_t *key);
ASK_API cipher_fn ask_python_seal, ask_python_unseal;

int ask_python_seal(uint8_t *out, const uint8_t *in, size_t size, const uint8_t *context,
                    size_t context_size, const uint8_t *nonce, const uint8_t *key) {
  return crypto_aead_chacha20poly1305_ietf_encrypt(out, NULL, in, size, context, context_size, NULL,
                                                   nonce, key);
}

int ask_python_unseal(uint8_t *out, const uint8_t *in, size_t size, const uint8_t *context,
                      size_t context_size, const uint8_t *nonce, const uint8_t *key) {
  return crypto_aead_chacha20poly1305_ietf_decrypt(out, NULL, NULL, in, size, context, context_size,
                                                   nonce, key);
}
