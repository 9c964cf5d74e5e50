#include "core/net/sealer.h"

#include <stdlib.h>

/* The counter takes the checksum's place in the header. The rest follows the body. */
enum { COUNTER_AT = HEADER_SIZE - 4, ID_AT = 0, PHASE_AT = 8, TAG_AT = 12 };
_Static_assert(TAG_AT + AEAD_TAG_SIZE == SEAL_SIZE, "the seal's fields fill it");

/* Beside the phase, in its word. */
#define USES_AES (UINT32_C(1) << 31)
#define HAS_AES (UINT32_C(1) << 30)
#define PHASE_MASK (HAS_AES - 1)

enum { SEEN_WORDS = REPLAY_WINDOW / 64 + 1 };

/* A sealer whose frames have come under one token. */
struct origin {
  uint64_t id;
  uint32_t phase_word; /* Without USES_AES. */
  uint32_t latest;
  uint64_t seen[SEEN_WORDS]; /* A ring of bits by counter, as in RFC 6479. */
  ask_address address;
  struct aead_key key;
};

/* By open addressing, since ids are random. An id of 0 is a free place. */
struct origins {
  size_t count, capacity;
  struct origin at[];
};

static void derive_key(const struct sealer *self, struct aead_key *key, uint64_t id,
                       uint32_t phase_word) {
  uint8_t context[TAG_AT];
  store_be64(context + ID_AT, id);
  store_be32(context + PHASE_AT, phase_word);
  aead_derive_key(key, self->secret, context, sizeof context, self->has_aes);
}

static uint32_t own_phase_word(const struct sealer *self) {
  return self->phase | (self->has_aes ? HAS_AES : 0);
}

static void begin_phase(struct sealer *self, uint32_t phase) {
  self->phase = phase;
  self->frames_in_phase = 0;
  memset(self->counters, 0, sizeof self->counters);
  derive_key(self, &self->key, self->id, own_phase_word(self));
}

void sealer_init(struct sealer *self, const uint8_t secret[AEAD_SECRET_SIZE], uint64_t id,
                 bool has_aes) {
  *self = (struct sealer){.id = MAX(id, 1), .has_aes = has_aes};
  memcpy(self->secret, secret, sizeof self->secret);
  begin_phase(self, 0);
}

void sealer_wipe(struct sealer *self) {
  sodium_memzero(self, sizeof *self);
}

static uint64_t hash_of(const ask_address *address) {
  const uint64_t odd = 0x9E3779B97F4A7C15;
  uint64_t hash = (load64(address->ip) ^ (uint64_t)address->port << 32) * odd;
  return ((hash ^ hash >> 32 ^ load64(address->ip + 8)) * odd) << 1;
}

static uint64_t *peer_with(struct sealer *self, uint64_t hash) {
  return &self->peers[(hash >> 32) * SEALER_PEERS >> 32];
}

/* An address that has lacked AES once keeps that name, so a frame that is replayed from it can
 * make its frames slower, but never unreadable. */
static void note_peer(struct sealer *self, const ask_address *address, bool has_aes) {
  uint64_t hash = hash_of(address), *known = peer_with(self, hash);
  if (*known != hash)
    *known = hash | has_aes;
}

/* Anyone can read a frame that asks whether its peer is there, and the answer tells its CPU. */
static bool may_use_aes(struct sealer *self, uint8_t type, const ask_address *to) {
  uint64_t hash = hash_of(to);
  return self->has_aes && type != FRAME_PROBE && type != FRAME_ATTACH && type != FRAME_QUERY &&
         *peer_with(self, hash) == (hash | 1);
}

static struct aead_text text_of(const uint8_t *sealed, uint64_t token, bool uses_aes) {
  struct aead_text text = {uses_aes, .header = sealed, .header_size = HEADER_SIZE};
  store_be64(text.nonce, token);
  memcpy(text.nonce + sizeof token, sealed + COUNTER_AT, 4);
  return text;
}

void sealer_seal(struct sealer *self, uint8_t *out, const struct frame *frame,
                 const ask_address *to) {
  if (self->frames_in_phase == FRAMES_A_PHASE)
    begin_phase(self, self->phase + 1);
  self->frames_in_phase++;
  struct header header = frame->header;
  header.flags |= FLAG_SEALED;
  frame_write_header(out, &header, frame->body_size + SEAL_SIZE);
  store_be32(out + COUNTER_AT, ++self->counters[header.generation % SEALER_COUNTERS]);

  struct aead_text text = text_of(out, header.generation, may_use_aes(self, header.type, to));
  text.out = out + HEADER_SIZE;
  text.in = frame->body;
  text.size = frame->body_size;
  uint8_t *seal = text.out + text.size;
  store_be64(seal + ID_AT, self->id);
  store_be32(seal + PHASE_AT, own_phase_word(self) | (text.uses_aes ? USES_AES : 0));
  aead_encrypt(&self->key, &text, seal + TAG_AT);
}

static uint64_t *seen_word(struct origin *origin, uint32_t counter) {
  return &origin->seen[counter / 64 % SEEN_WORDS];
}

static bool is_new(struct origin *origin, uint32_t counter) {
  return counter > origin->latest || (origin->latest - counter < REPLAY_WINDOW &&
                                      !(*seen_word(origin, counter) >> counter % 64 & 1));
}

static void see(struct origin *origin, uint32_t counter) {
  for (uint32_t word = origin->latest / 64, cleared = 0;
       word < counter / 64 && cleared < SEEN_WORDS; cleared++)
    origin->seen[++word % SEEN_WORDS] = 0;
  origin->latest = MAX(origin->latest, counter);
  *seen_word(origin, counter) |= UINT64_C(1) << counter % 64;
}

/* Where the id is or would go. NULL if all places have others. */
static struct origin *place_for(struct origins *origins, uint64_t id) {
  for (size_t i = 0; origins && i < origins->capacity; i++) {
    struct origin *place = &origins->at[(id + i) & (origins->capacity - 1)];
    if (place->id == id || !place->id)
      return place;
  }
  return NULL;
}

bool origins_reserve(struct origins **origins, size_t count) {
  struct origins *old = *origins;
  if (old && count <= old->capacity - old->capacity / 4)
    return true;
  size_t capacity = floor_power_of_two(2 * (count + count / 3) - 1);
  struct origins *grown = calloc(1, sizeof *grown + capacity * sizeof *grown->at);
  if (!grown)
    return false;
  grown->capacity = capacity;
  for (size_t i = 0; old && i < old->capacity; i++) {
    struct origin *place = old->at[i].id ? place_for(grown, old->at[i].id) : NULL;
    if (place)
      *place = old->at[i];
    grown->count += place != NULL;
  }
  origins_free(origins);
  *origins = grown;
  return true;
}

static struct origin *add_origin(struct origins **origins, uint64_t id) {
  origins_reserve(origins, *origins ? (*origins)->count + 1 : 1);
  struct origin *origin = *origins ? place_for(*origins, id) : NULL;
  if (origin) {
    origin->id = id;
    (*origins)->count++;
  }
  return origin;
}

/* Nothing is kept of a frame before it has proved authentic. */
static struct origin *open_first_of_phase(const struct sealer *self, struct origins **origins,
                                          struct origin *origin, const struct aead_text *text,
                                          const uint8_t *seal) {
  uint64_t id = load_be64(seal + ID_AT);
  uint32_t phase_word = load_be32(seal + PHASE_AT) & ~USES_AES;
  if (origin && (phase_word & PHASE_MASK) <= (origin->phase_word & PHASE_MASK))
    return NULL;
  struct aead_key key = {0};
  derive_key(self, &key, id, phase_word);
  bool is_open =
      aead_decrypt(&key, text, seal + TAG_AT) && (origin || (origin = add_origin(origins, id)));
  if (is_open) {
    origin->phase_word = phase_word;
    origin->key = key;
    origin->latest = 0;
    memset(origin->seen, 0, sizeof origin->seen);
  }
  sodium_memzero(&key, sizeof key);
  return is_open ? origin : NULL;
}

static const uint8_t *seal_of(const struct frame *frame) {
  bool is_sealed = (frame->header.flags & FLAG_SEALED) && frame->body_size >= SEAL_SIZE;
  return is_sealed ? frame->body + frame->body_size - SEAL_SIZE : NULL;
}

bool sealer_open(struct sealer *self, struct origins **origins, uint8_t *out, ask_frame *raw,
                 struct frame *frame) {
  const uint8_t *seal = seal_of(frame);
  MARK_IF(!seal, "sealer: clear frame under a sealed token");
  if (!seal)
    return false;
  uint64_t id = load_be64(seal + ID_AT);
  uint32_t phase_word = load_be32(seal + PHASE_AT), counter = load_be32(raw->data + COUNTER_AT);
  struct aead_text text = text_of(raw->data, frame->header.generation, phase_word & USES_AES);
  text.out = out + HEADER_SIZE;
  text.in = frame->body;
  text.size = frame->body_size - SEAL_SIZE;
  if (text.uses_aes && !self->has_aes)
    return false;

  struct origin *origin = place_for(*origins, id);
  origin = origin && origin->id ? origin : NULL;
  if (!origin || origin->phase_word != (phase_word & ~USES_AES))
    origin = open_first_of_phase(self, origins, origin, &text, seal);
  else if (!is_new(origin, counter) || !aead_decrypt(&origin->key, &text, seal + TAG_AT))
    origin = NULL;
  MARK_IF(!origin, "sealer: replayed or altered frame");
  if (!origin)
    return false;

  if (counter > origin->latest) {
    origin->address = raw->peer;
    note_peer(self, &raw->peer, phase_word & HAS_AES);
  }
  see(origin, counter);
  frame->header.flags &= ~FLAG_SEALED;
  frame->body = text.out;
  frame->body_size = text.size;
  raw->data = out;
  raw->size = (uint32_t)frame_write_header(out, &frame->header, text.size);
  raw->peer = origin->address;
  return true;
}

bool sealer_made(const struct sealer *self, const struct frame *frame) {
  const uint8_t *seal = seal_of(frame);
  return seal && load_be64(seal + ID_AT) == self->id;
}

void origins_free(struct origins **origins) {
  for (size_t i = 0; *origins && i < (*origins)->capacity; i++)
    if ((*origins)->at[i].id)
      sodium_memzero(&(*origins)->at[i], sizeof(struct origin));
  free(*origins);
  *origins = NULL;
}
