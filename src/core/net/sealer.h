/* Encrypts and authenticates frames for one hop, and refuses those that have come before.
 *
 * A thread that handles frames has a sealer of its own. Its keys follow from the shared secret and
 * its random id, so it shares no nonce with any other, and needs no handshake. What has arrived
 * under a token is remembered with the token, as a `struct origins *` that starts as NULL.
 *
 * A sealed frame has FLAG_SEALED, and is SEAL_SIZE longer. The size in its header counts that, and
 * those in probes and ranges do not. Its body is encrypted, and it has these big-endian fields:
 *
 *   place           size
 *   the checksum's  4     a counter from 1, which rises with each frame of a token, and may skip
 *   after the body  8     the sealer's id
 *                   4     the phase. Bit 30: the sealer has AES. Bit 31: this frame uses
 *                         AES-256-GCM, and not ChaCha20-Poly1305 (IETF)
 *                   16    the tag
 *
 * The header is the associated data, and the nonce is the token and then the counter. The keys for
 * ChaCha20 and AES are the two halves of the 64-byte BLAKE2b of the id and the phase's word without
 * bit 31. That hash is keyed by the 32-byte BLAKE2b of "frames", which is keyed by the 32-byte
 * BLAKE2b of the shared secret. */
#ifndef ASK_NET_SEALER_H
#define ASK_NET_SEALER_H

#include "core/base/address.h"
#include "core/net/aead.h"
#include "core/wire/frame.h"

enum {
  REPLAY_WINDOW = 1024,     /* A frame that so many later ones have overtaken counts as lost. */
  FRAMES_A_PHASE = 1 << 26, /* Then a sealer takes new keys, well within AES-GCM's limits. */
  SEALER_COUNTERS = 1024,
  SEALER_PEERS = 1024,
};

struct origins;

struct sealer {
  uint8_t secret[AEAD_SECRET_SIZE];
  uint64_t id;
  bool has_aes;
  uint32_t phase, frames_in_phase;
  struct aead_key key;
  uint32_t counters[SEALER_COUNTERS]; /* By token, so that each sees few gaps. */
  uint64_t peers[SEALER_PEERS];       /* Hashes of addresses. The low bit says that one has AES. */
};

/* The id must be random. `has_aes` needs a CPU that has it. */
void sealer_init(struct sealer *self, const uint8_t secret[AEAD_SECRET_SIZE], uint64_t id,
                 bool has_aes);
void sealer_wipe(struct sealer *self);

/* `out` takes the frame's size and SEAL_SIZE, which must not exceed MAX_FRAME_SIZE. */
void sealer_seal(struct sealer *self, uint8_t *out, const struct frame *frame,
                 const ask_address *to);
/* Returns false unless `raw`, which parses as `frame`, is sealed, authentic and new. Otherwise both
 * become the frame as it was before sealing, which lies at `out` and is SEAL_SIZE shorter. Only an
 * origin's latest frame can change the address that its frames are said to come from. */
bool sealer_open(struct sealer *self, struct origins **origins, uint8_t *out, ask_frame *raw,
                 struct frame *frame);
/* Whether this one sealed it, going by what the frame says. */
bool sealer_made(const struct sealer *self, const struct frame *frame);

/* Makes room for so many sealers, at least one. A frame that finds no room and no memory is lost.
 */
bool origins_reserve(struct origins **origins, size_t count);
void origins_free(struct origins **origins);

#endif
