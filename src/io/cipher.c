#include "io/cipher.h"

enum { GREETING_VERSION = 2, VERSION_AT = 3, HAS_SECRET_AT = 4, PUBLIC_KEY_AT = 5 };
enum { STREAM_HEADER_SIZE = crypto_secretstream_xchacha20poly1305_HEADERBYTES };
static const uint8_t magic[VERSION_AT] = {'A', 'S', 'K'};

void secret_set(struct secret *secret, const void *bytes, size_t size) {
  secret->is_set = true;
  crypto_generichash(secret->key, sizeof secret->key, bytes, size, NULL, 0);
}

void cipher_greet(struct cipher *cipher, const struct secret *secret, bool dialled,
                  uint8_t greeting[GREETING_SIZE]) {
  *cipher = (struct cipher){.secret = secret, .dialled = dialled};
  if (secret->is_set)
    crypto_kx_keypair(cipher->public_key, cipher->private_key);
  memcpy(greeting, magic, sizeof magic);
  greeting[VERSION_AT] = GREETING_VERSION;
  greeting[HAS_SECRET_AT] = secret->is_set;
  memcpy(greeting + PUBLIC_KEY_AT, cipher->public_key, sizeof cipher->public_key);
}

static void mix_in_secret(const struct cipher *cipher, uint8_t *key, const uint8_t *exchanged) {
  crypto_generichash(key, sizeof cipher->receiving_key, exchanged, crypto_kx_SESSIONKEYBYTES,
                     cipher->secret->key, sizeof cipher->secret->key);
}

int greeting_check_version(const uint8_t greeting[GREETING_VERSION_SIZE], struct failure *failure) {
  if (memcmp(greeting, magic, sizeof magic) != 0)
    return fail(failure, ASK_ERROR_REFUSED, "the peer does not speak libask's protocol");
  if (greeting[VERSION_AT] != GREETING_VERSION)
    return fail(failure, ASK_ERROR_REFUSED,
                "the peer speaks protocol version %u, and this side version %u",
                greeting[VERSION_AT], GREETING_VERSION);
  return ASK_OK;
}

int cipher_on_greeting(struct cipher *cipher, const uint8_t greeting[GREETING_SIZE],
                       uint8_t proof[PROOF_SIZE], struct failure *failure) {
  bool has_secret = cipher->secret->is_set;
  if (greeting[HAS_SECRET_AT] != has_secret)
    return fail(failure, ASK_ERROR_REFUSED, "%s has a secret key (ASK_KEY_FILE), and %s has none",
                has_secret ? "this side" : "the peer", has_secret ? "the peer" : "this side");
  if (!has_secret)
    return ASK_OK;

  struct {
    uint8_t in[crypto_kx_SESSIONKEYBYTES], out[crypto_kx_SESSIONKEYBYTES];
    uint8_t sending[sizeof cipher->receiving_key];
  } keys;
  if ((cipher->dialled ? crypto_kx_client_session_keys : crypto_kx_server_session_keys)(
          keys.in, keys.out, cipher->public_key, cipher->private_key, greeting + PUBLIC_KEY_AT))
    return fail(failure, ASK_ERROR_REFUSED, "the peer's public key is not valid");
  mix_in_secret(cipher, cipher->receiving_key, keys.in);
  mix_in_secret(cipher, keys.sending, keys.out);
  crypto_secretstream_xchacha20poly1305_init_push(&cipher->sending, proof, keys.sending);
  cipher_seal(cipher, proof + STREAM_HEADER_SIZE, proof, 0);
  sodium_memzero(&keys, sizeof keys);
  sodium_memzero(cipher->private_key, sizeof cipher->private_key);
  return ASK_OK;
}

int cipher_on_proof(struct cipher *cipher, const uint8_t proof[PROOF_SIZE],
                    struct failure *failure) {
  crypto_secretstream_xchacha20poly1305_init_pull(&cipher->receiving, proof, cipher->receiving_key);
  uint8_t nothing[1];
  if (!cipher_open(cipher, nothing, proof + STREAM_HEADER_SIZE, &(size_t){CIPHER_OVERHEAD}))
    return fail(failure, ASK_ERROR_REFUSED,
                "authentication failed: the peer has another secret key (ASK_KEY_FILE)");
  return ASK_OK;
}

size_t cipher_seal(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t size) {
  if (!cipher->secret->is_set) {
    memcpy(out, in, size);
    return size;
  }
  crypto_secretstream_xchacha20poly1305_push(&cipher->sending, out, NULL, in, size, NULL, 0, 0);
  return size + CIPHER_OVERHEAD;
}

bool cipher_open(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t *size) {
  if (!cipher->secret->is_set) {
    memcpy(out, in, *size);
    return true;
  }
  if (crypto_secretstream_xchacha20poly1305_pull(&cipher->receiving, out, NULL, NULL, in, *size,
                                                 NULL, 0))
    return false;
  *size -= CIPHER_OVERHEAD;
  return true;
}
