#include "backends/dpdk/seals.h"

#include "core/base/containers.h"

#include <stdlib.h>

struct token {
  uint64_t generation, companion;
  struct origins *origins;
  UT_hash_handle hh;
};

struct seals {
  struct sealer sealer;
  struct token *tokens;
};

struct seals *seals_new(const uint8_t *secret) {
  struct seals *self = sodium_init() < 0 ? NULL : calloc(1, sizeof *self);
  uint64_t id;
  if (!self)
    return NULL;
  randombytes_buf(&id, sizeof id);
  sealer_init(&self->sealer, secret, id, crypto_aead_aes256gcm_is_available());
  return self;
}

void seals_free(struct seals *self) {
  if (!self)
    return;
  while (self->tokens)
    seals_remove(self, self->tokens->generation);
  sealer_wipe(&self->sealer);
  free(self);
}

static struct token *find(const struct seals *self, uint64_t generation) {
  struct token *token;
  HASH_FIND(hh, self->tokens, &generation, sizeof generation, token);
  return token;
}

static bool add(struct seals *self, uint64_t generation, uint64_t companion) {
  struct token *token = malloc(sizeof *token);
  if (!token)
    return false;
  *token = (struct token){generation, .companion = companion};
  HASH_ADD(hh, self->tokens, generation, sizeof generation, token);
  if (HASH_ADDED(token))
    return true;
  free(token);
  return false;
}

bool seals_add(struct seals *self, uint64_t token, uint64_t companion) {
  if (!self || (add(self, token, companion) && (!companion || add(self, companion, 0))))
    return true;
  seals_remove(self, token);
  return false;
}

/* Returns its companion, or 0. */
static uint64_t forget(struct seals *self, uint64_t generation) {
  struct token *token = find(self, generation);
  if (!token || !self->tokens)
    return 0;
  uint64_t companion = token->companion;
  HASH_DEL(self->tokens, token);
  origins_free(&token->origins);
  free(token);
  return companion;
}

void seals_remove(struct seals *self, uint64_t token) {
  if (self)
    forget(self, forget(self, token));
}

bool seals_open(struct seals *self, uint8_t *out, ask_frame *raw, struct frame *frame) {
  if (!self || raw->peer.kind == ADDRESS_LOCAL)
    return true;
  struct token *token = find(self, frame->header.generation);
  return token && sealer_open(&self->sealer, &token->origins, out, raw, frame);
}

ask_frame seals_finish(struct seals *self, uint8_t *out, const ask_frame *raw,
                       const ask_address *to) {
  ask_frame finished = {out, raw->size, .peer = *to};
  struct frame frame;
  if (!self || to->kind == ADDRESS_LOCAL)
    frame_set_checksum(memcpy(out, raw->data, raw->size));
  else if ((finished.size += SEAL_SIZE) <= MAX_FRAME_SIZE &&
           frame_parse(&frame, raw->data, raw->size))
    sealer_seal(&self->sealer, out, &frame, to);
  else
    finished.size = 0;
  return finished;
}
