#include "io/sockets/cipher.h"

enum { GREETING_VERSION = 2, VERSION_AT = 3, OFFER_AT = 4, PUBLIC_KEY_AT = 5 };
enum { HAS_SECRET = 1, HAS_AES = 2 };
static const uint8_t magic[VERSION_AT] = {'A', 'S', 'K'};

#define LABEL(text) text, sizeof(text) - 1

void secret_set(struct secret *secret, const void *bytes, size_t size) {
  uint8_t hash[AEAD_SECRET_SIZE];
  crypto_generichash(hash, sizeof hash, bytes, size, NULL, 0);
  aead_derive_secret(secret->for_streams, hash, LABEL("streams"));
  aead_derive_secret(secret->for_frames, hash, LABEL("frames"));
  sodium_memzero(hash, sizeof hash);
  secret->is_set = true;
}

void cipher_greet(struct cipher *cipher, const struct secret *secret, bool dialled,
                  uint8_t greeting[GREETING_SIZE]) {
  *cipher = (struct cipher){.secret = secret, .dialled = dialled};
  memcpy(cipher->greeting, magic, sizeof magic);
  cipher->greeting[VERSION_AT] = GREETING_VERSION;
  if (secret->is_set) {
    cipher->greeting[OFFER_AT] = HAS_SECRET | (crypto_aead_aes256gcm_is_available() ? HAS_AES : 0);
    crypto_kx_keypair(cipher->greeting + PUBLIC_KEY_AT, cipher->private_key);
  }
  memcpy(greeting, cipher->greeting, GREETING_SIZE);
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

/* Both greetings go into the keys, so that nobody on the way can choose the cipher. */
static void start_direction(const struct cipher *cipher, struct cipher_direction *direction,
                            const uint8_t *exchanged, const uint8_t *peers_greeting) {
  struct {
    uint8_t exchanged[crypto_kx_SESSIONKEYBYTES], greetings[2][GREETING_SIZE];
  } context;
  memcpy(context.exchanged, exchanged, sizeof context.exchanged);
  memcpy(context.greetings[!cipher->dialled], cipher->greeting, GREETING_SIZE);
  memcpy(context.greetings[cipher->dialled], peers_greeting, GREETING_SIZE);
  aead_derive_secret(direction->next_secret, cipher->secret->for_streams, &context, sizeof context);
  sodium_memzero(&context, sizeof context);
}

int cipher_on_greeting(struct cipher *cipher, const uint8_t greeting[GREETING_SIZE],
                       uint8_t proof[PROOF_SIZE], struct failure *failure) {
  bool has_secret = cipher->secret->is_set;
  if ((greeting[OFFER_AT] & HAS_SECRET) != has_secret)
    return fail(failure, ASK_ERROR_REFUSED, "%s has a secret key (ASK_KEY_FILE), and %s has none",
                has_secret ? "this side" : "the peer", has_secret ? "the peer" : "this side");
  if (!has_secret)
    return ASK_OK;

  struct {
    uint8_t in[crypto_kx_SESSIONKEYBYTES], out[crypto_kx_SESSIONKEYBYTES];
  } keys;
  if ((cipher->dialled ? crypto_kx_client_session_keys : crypto_kx_server_session_keys)(
          keys.in, keys.out, cipher->greeting + PUBLIC_KEY_AT, cipher->private_key,
          greeting + PUBLIC_KEY_AT))
    return fail(failure, ASK_ERROR_REFUSED, "the peer's public key is not valid");
  cipher->uses_aes = cipher->greeting[OFFER_AT] & greeting[OFFER_AT] & HAS_AES;
  start_direction(cipher, &cipher->receiving, keys.in, greeting);
  start_direction(cipher, &cipher->sending, keys.out, greeting);
  cipher_seal(cipher, proof, proof, 0);
  sodium_memzero(&keys, sizeof keys);
  sodium_memzero(cipher->private_key, sizeof cipher->private_key);
  return ASK_OK;
}

int cipher_on_proof(struct cipher *cipher, const uint8_t proof[PROOF_SIZE],
                    struct failure *failure) {
  uint8_t nothing[1];
  if (!cipher_open(cipher, nothing, proof, &(size_t){PROOF_SIZE}))
    return fail(failure, ASK_ERROR_REFUSED,
                "authentication failed: the peer has another secret key (ASK_KEY_FILE)");
  return ASK_OK;
}

static struct aead_text next_message(const struct cipher *cipher,
                                     struct cipher_direction *direction, uint8_t *out,
                                     const uint8_t *in, size_t size) {
  if (direction->messages % MESSAGES_A_KEY == 0) {
    aead_derive_key(&direction->key, direction->next_secret, LABEL("key"), cipher->uses_aes);
    aead_derive_secret(direction->next_secret, direction->next_secret, LABEL("next"));
  }
  struct aead_text text = {cipher->uses_aes, .in = in, .size = size};
  text.out = out;
  store_be64(text.nonce, direction->messages++);
  return text;
}

size_t cipher_seal(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t size) {
  if (!cipher->secret->is_set) {
    if (out != in)
      memcpy(out, in, size);
    return size;
  }
  struct aead_text text = next_message(cipher, &cipher->sending, out, in, size);
  aead_encrypt(&cipher->sending.key, &text, out + size);
  return size + CIPHER_OVERHEAD;
}

bool cipher_open(struct cipher *cipher, uint8_t *out, const uint8_t *in, size_t *size) {
  if (!cipher->secret->is_set) {
    if (out != in)
      memcpy(out, in, *size);
    return true;
  }
  if (*size < CIPHER_OVERHEAD)
    return false;
  *size -= CIPHER_OVERHEAD;
  struct aead_text text = next_message(cipher, &cipher->receiving, out, in, *size);
  return aead_decrypt(&cipher->receiving.key, &text, in + *size);
}
