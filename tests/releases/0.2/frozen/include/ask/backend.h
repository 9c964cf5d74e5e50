/* The backend ABI. A backend owns a switch's registers and carries frames through them; libask
 * decides who gets which cells and channels. docs/internals/backends.md explains how to write one.
 *
 * libask never makes two calls on one instance at once. A struct that begins with its size
 * may grow at its end. The others keep their size. Reserved bytes are zero. */
#ifndef ASK_BACKEND_H
#define ASK_BACKEND_H

#include <ask/allreduce.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A frame's origin or destination. Backends store and compare these, and make one only from a
 * packet's headers. */
typedef struct ask_address {
  uint8_t kind; /* 4 or 6 for an IP address. */
  uint8_t reserved;
  uint16_t port;
  uint32_t scope;
  uint32_t socket;
  uint8_t ip[16];
} ask_address;

typedef struct ask_frame {
  const uint8_t *data;
  uint32_t size;
  bool congested; /* Arrived with the IP header's congestion mark. */
  uint8_t reserved[7];
  ask_address peer; /* Where it came from (send), or where it must go (receive). */
} ask_frame;

/* How the 32 arrays are grouped: singles + 2 * pairs + 4 * quads = 32. */
typedef struct ask_layout {
  uint8_t singles;
  uint8_t pairs;
  uint8_t quads;
  uint8_t cell_bits; /* Of a cell's value: 32 or 64. With 64, senders use uniform rows too. */
  bool full_rows;    /* One row a frame, with all 32 slots at fixed offsets, as P4 targets need. */
  uint8_t reserved[3];
} ask_layout;

typedef struct ask_capabilities {
  size_t size;
  uint32_t cells;     /* An array and copy; a power of two. 0 means that there is no switch. */
  uint32_t channels;  /* Senders at once. */
  uint32_t leases;    /* Tasks at once. */
  uint32_t operators; /* Bit 1 << op for each ask_op that the cells can compute. */
  bool any_layout;    /* Takes the layout per lease. Otherwise every lease gets `layout`. */
  bool on_path;       /* Senders address the receiver, not the switch. */
  ask_layout layout;
  uint64_t boot_id; /* Changes when the registers are lost, which ends every lease. */
  uint32_t smallest_lease, largest_lease; /* In cells: powers of two, or 0 for no limit. */
  /* Why the switch cannot work just now, or NULL; valid until the next call. New leases are
   * refused, and the others end if it lasts for half of their timeout. */
  const char *fault;
  /* What its pools can do; other calls run on the hosts. Without full_pools, these three fields
   * give the dense reductions that they allow. Of integers they then get only sums, in chunks of
   * at least 128 bytes, and the ranks finish averages. Sums of i32 are enough for fixed point. */
  uint16_t pool_reductions[16]; /* By ask_type: bit 1 << reduction for each ask_reduction. */
  uint32_t largest_chunk;       /* In bytes: a multiple of 8, or 0 for no limit. */
  uint32_t largest_pool;        /* In cells: an even number from 4, or 0 for no limit. */
  /* They do every call at any size. Only such pools can be a leaf's. They must combine only chunks
   * with the same terms, and echo a query's count of resends. */
  bool full_pools;
  /* Its pools lie in a device that members address themselves, as docs/internals/protocol.md
   * describes. They have up to 32 members, none of them a leaf, and chunks of 32 words. */
  bool pools_of_words;
  /* With a key, it opens and seals frames itself, also those that come through send() from an IP
   * address. Otherwise libask does that. A switch on the path or a pool of words would then be
   * handed what it cannot read, so it gets clear frames, and only from users who name it. */
  bool seals_frames;
  bool tasks_or_groups; /* From describe(): once open, it will offer only one of the two. */
  uint8_t reserved[4];
  /* The rows that all windows of more than 256 rows may have together. With 0, each has 256. */
  uint64_t window_rows;
} ask_capabilities;

typedef struct ask_lease {
  size_t size;
  uint64_t generation; /* The token in the receiver's frames. */
  uint32_t index;      /* Below capabilities.leases. */
  uint32_t first_cell; /* A multiple of cells. */
  uint32_t cells;      /* A power of two. */
  ask_op op;           /* Sum, min or max: senders turn a count into a sum. */
  ask_layout layout;
} ask_lease;

typedef struct ask_channel {
  size_t size;
  uint64_t generation; /* The token in the sender's frames. */
  uint32_t index;      /* Below capabilities.channels. */
  uint32_t lease;
  uint32_t first_seq; /* Starts an even lap. It is a multiple of 512. */
  uint32_t shard;     /* Takes all of its frames: 0, or a number for which shard() gave one. */
  uint32_t window;    /* In rows: a power of two from 256 to 65,536, which grant() may lower. */
  uint32_t reserved;
} ask_channel;

/* Cells in which a group's chunks meet. Its members are ranks, or the leaf switches below. */
typedef struct ask_pool {
  size_t size;
  uint64_t generation;        /* The token in the members' frames. */
  uint64_t member_generation; /* Frames to member m bear this plus m. */
  uint32_t members;
  uint32_t ranks; /* What an average is divided by. */
  uint32_t cells;
  uint32_t chunk_size; /* The most bytes of data in a frame. */
  /* A leaf sends what its members come to to its parent, of whose pool it is member `number`. */
  uint64_t parent_generation, parent_answers; /* The tokens to and from there, or 0. */
  uint32_t number;
  ask_address parent;
  /* For a pool of words, open_pool() sets these, and may replace the two first tokens by others
   * whose top bit is set. A device of kind 1 is the backend itself, reached through send(). */
  ask_address device;
  uint32_t index;
} ask_pool;

typedef struct ask_backend ask_backend;

/* Valid during open() only, except log and log_user, which outlive the instance. */
typedef struct ask_backend_config {
  size_t size;
  ask_log_fn *log;
  void *log_user;
  const ask_backend *(*builtin)(const char *name); /* For backends that wrap another. */
  const char *const *interfaces;
  size_t interface_count;
  uint32_t cells; /* What the user asked for, or 0. */
  char *error;    /* Where a failing open() says why. */
  size_t error_size;
  const char *device;               /* ASK_DEVICE, or NULL. */
  const ask_kernel *const *kernels; /* These outlive the instance. */
  size_t kernel_count;
  uint32_t threads; /* The most that may work for the switch, or 0 if nobody has said. */
  uint32_t reserved;
  const uint8_t *frame_secret; /* For seals_frames: 32 bytes, or NULL without a key. */
  /* NULL, or it calls work() for each index below `count`, on those threads and the caller's, and
   * returns when all is done. One call at a time. Both outlive the instance. */
  void (*share)(void *share_user, size_t count, void (*work)(void *argument, size_t index),
                void *argument);
  void *share_user;
  const char *simd; /* The level that ASK_SIMD names, or NULL for the CPU's best. */
} ask_backend_config;

/* A way round the kernel for a context's frames, whether it hosts a switch or not. Its UDP sockets
 * stay open: they hold the ports, and carry whatever the transport leaves. */
typedef struct ask_transport {
  size_t size;
  /* Called when the context opens. With *instance left NULL, the sockets do all the work. */
  int (*open)(void **instance, const ask_backend_config *config);
  void (*close)(void *instance);
  /* A socket has opened at `local`, and local->socket is its number. An ip of zeros means any of
   * the host's, of either family if the kind is 0. */
  void (*bind)(void *instance, const ask_address *local);
  void (*unbind)(void *instance, uint32_t socket);
  /* The frames have their checksums, and leave from peer.socket. Sets each element of `taken`. */
  void (*send)(void *instance, const ask_frame *frames, size_t count, bool *taken);
  /* Readable while receive() may have something. */
  int (*descriptor)(void *instance);
  /* Frames that came to peer.socket, valid until the next receive(). Returns their count. libask
   * verifies their checksums, and the transport UDP's for a frame that has none. */
  size_t (*receive)(void *instance, ask_frame *frames, size_t capacity);
} ask_transport;

/* Functions that return int give ASK_OK or a negative ask_status. A backend with no cells needs
 * only open, close and capabilities. */
struct ask_backend {
  size_t size;
  const char *name;
  /* Called once a switch is needed, so never in a process that only sends. It may wait for a few
   * seconds. ASK_ERROR_REFUSED is for a device that another process has. */
  int (*open)(void **instance, const ask_backend_config *config);
  void (*close)(void *instance);
  /* Fills a zeroed struct, and no more of it than its size. */
  void (*capabilities)(void *instance, ask_capabilities *capabilities);

  /* A new lease has blank cells and is in epoch 0. Its channels are revoked before its release.
   * Here and in grant(), the backend may change the generation's low byte to a note of its own.
   * With any_layout, it may turn a layout of full rows into the same groups, packed, and for min
   * and max it must. */
  int (*lease)(void *instance, ask_lease *lease);
  void (*release)(void *instance, uint32_t index);
  /* A new channel has seen nothing. */
  int (*grant)(void *instance, ask_channel *channel);
  void (*revoke)(void *instance, uint32_t index);

  /* Hands the switch frames that libask has verified or opened. They are valid during the call. */
  void (*send)(void *instance, const ask_frame *frames, size_t count);
  /* Takes up to `capacity` frames that came out, valid until the next call on the instance, and
   * returns their count. libask calls it after each send, until it returns 0. */
  size_t (*receive)(void *instance, ask_frame *frames, size_t capacity);

  /* Optional, for a device that answers later. While the descriptor is readable, libask calls
   * receive(), which is also the time for the backend's own work, and then capabilities(). */
  int (*descriptor)(void *instance);
  /* How many calls of lease() and grant() that gave ASK_OK have yet to take effect. They do so in
   * order, and nobody learns a token before. */
  size_t (*backlog)(void *instance);

  const ask_transport *transport; /* Optional. */

  /* Optional: without pools, groups run on their hosts. Their frames come through send(), unless
   * they are pools of words. */
  int (*open_pool)(void *instance, ask_pool *pool);
  void (*close_pool)(void *instance, uint64_t generation);

  /* Optional, for a switch that several threads can run. Returns its shard with that number, from
   * 1, or NULL. A shard lasts until close(), and stands for the instance in send() and receive(),
   * with the frames of its own channels. Those calls may come at the same time as any call on the
   * instance or on another shard. A backend with shards leaves generations as they are. */
  void *(*shard)(void *instance, uint32_t number);

  /* Optional: as capabilities(), for a switch that is set up as usual, with no instance. Without
   * it, `ask info` has to open the backend to tell what it leaves to the hosts. The config has only
   * `builtin`. */
  void (*describe)(const ask_backend_config *config, ask_capabilities *capabilities);
};

/* The one symbol that a module exports. */
ASK_API const ask_backend *ask_backend_v1(void);

#ifdef __cplusplus
}
#endif

#endif
