/* One lease: the receiver's seed, swap, read and clear (src/core/switch/drain.c) against the
 * switch's two copies (src/backends/softswitch/pipeline.c), while tuples arrive.
 *
 * A request that was sent may arrive at any later step, any number of times, or never. A reply
 * arrives at once or is lost, and the network may also hold one reply at a time, to deliver it as
 * late and as often as it likes.
 *
 * The receiver never has more of a key than was sent, and after the last drain it has exactly the
 * keys and the totals that were sent. The switch is never in an epoch that was not asked for,
 * where no reply would fit again. */

#define CELLS 2
#ifndef STRIPES
#define STRIPES 1
#endif
#ifndef SWAPS
#define SWAPS 3 /* With three, a frame can be late enough to meet its own copy again. */
#endif
#ifndef TUPLES
#define TUPLES 2
#endif
/* Keys 1 and 3 compete for cell 0, and key 2 has cell 1. A key of 0 is a blank. */
#define KEYS 3
#define CELL_OF(key) (((key) - 1) % CELLS)

#define IDLE 0
#define SEED 1
#define SWAP 2
#define READ 3
#define CLEAR 4

typedef Cell { byte key; byte value };
typedef Reply { byte type; byte epoch; byte first; byte next; Cell cells[CELLS] };

/* The senders. */
byte tuples_left = TUPLES;
bit was_sent[KEYS + 1];
byte owed[KEYS + 1]; /* Sent, and not yet merged. */

/* The switch. */
byte switch_epoch;
Cell cells[2 * CELLS];
#define ACTIVE_CELL(index) cells[switch_epoch % 2 * CELLS + (index)]
#define IDLE_CELL(index) cells[(switch_epoch + 1) % 2 * CELLS + (index)]

/* The receiver. */
byte stage, epoch;
byte at[STRIPES], stripe_end[STRIPES];
bit has_key[KEYS + 1];
bit last_drain_begun;
#define STRIPE_SIZE (stage == SWAP -> CELLS : CELLS / STRIPES)

/* The network: by epoch, a bit for each type and first cell that was requested, and the seed. */
byte requested[SWAPS + 1];
byte seed_of[SWAPS + 1];
#define REQUEST_BIT(type, first) (1 << ((type) - 1) * CELLS + (first))
Reply held;

/* Scratch, zero between steps. */
Reply reply;
byte key, i;
bit is_partial;

inline copy_reply(to, from) {
  for (i : 0 .. CELLS - 1) {
    to.cells[i].key = from.cells[i].key; to.cells[i].value = from.cells[i].value
  }
  to.type = from.type; to.epoch = from.epoch; to.first = from.first; to.next = from.next
}

inline clear_scratch() {
  reply.type = 0; reply.epoch = 0; reply.first = 0; reply.next = 0;
  for (i : 0 .. CELLS - 1) { reply.cells[i].key = 0; reply.cells[i].value = 0 }
  key = 0; i = 0; is_partial = 0
}

inline merge(merged_key, amount) {
  assert(owed[merged_key] >= amount && was_sent[merged_key]);
  owed[merged_key] = owed[merged_key] - amount;
  has_key[merged_key] = 1
}

inline tuple_reaches_switch() {
  tuples_left--; was_sent[key] = 1; owed[key]++;
  if
  :: !ACTIVE_CELL(CELL_OF(key)).key || ACTIVE_CELL(CELL_OF(key)).key == key ->
     ACTIVE_CELL(CELL_OF(key)).key = key;
     ACTIVE_CELL(CELL_OF(key)).value++
  :: else -> merge(key, 1)
  fi
}

inline request(first) {
  requested[epoch] = requested[epoch] | REQUEST_BIT(stage, first)
}

inline enter_stage(new_stage) {
  stage = new_stage;
  epoch = epoch + (stage == SWAP);
  for (i : 0 .. STRIPES - 1) {
    at[i] = i * STRIPE_SIZE;
    stripe_end[i] = (at[i] < CELLS -> at[i] + STRIPE_SIZE : CELLS);
    if :: at[i] < stripe_end[i] -> request(at[i]) :: else fi
  }
}

#ifdef WITHOUT_NEUTRAL_SEEDS
#define SEED_VALUE 1
#else
#define SEED_VALUE 0
#endif

inline serve_cell() {
  if
  :: reply.type == SEED && key && CELL_OF(key) == i &&
     (!IDLE_CELL(i).key || IDLE_CELL(i).key == key) ->
     IDLE_CELL(i).key = key;
     IDLE_CELL(i).value = IDLE_CELL(i).value + SEED_VALUE
  :: reply.type == READ ->
     reply.cells[i].key = IDLE_CELL(i).key; reply.cells[i].value = IDLE_CELL(i).value;
#ifdef WITHOUT_SEPARATE_CLEAR
     IDLE_CELL(i).key = 0; IDLE_CELL(i).value = 0
#endif
  :: reply.type == CLEAR -> IDLE_CELL(i).key = 0; IDLE_CELL(i).value = 0
  :: else
  fi
}

/* Turns the request in `reply` into its reply, or into nothing. A partial one has one cell, as
 * when no more fit a frame. */
inline request_reaches_switch() {
  if
  :: reply.type == SWAP ->
#ifdef WITHOUT_SWAP_STEP_CHECK
     switch_epoch++;
#else
     switch_epoch = switch_epoch + (reply.epoch == switch_epoch + 1);
#endif
     assert(switch_epoch <= epoch);
     reply.next = CELLS
#ifndef WITHOUT_REQUEST_EPOCH_CHECK
  :: reply.type != SWAP && reply.epoch != switch_epoch -> reply.type = 0
#endif
  :: else ->
     key = seed_of[reply.epoch];
     reply.next = (is_partial -> reply.first + 1
                              : (reply.first / (CELLS / STRIPES) + 1) * (CELLS / STRIPES));
     for (i : reply.first .. reply.next - 1) { serve_cell() }
  fi;
  reply.epoch = switch_epoch
}

#define STRIPE (reply.first / STRIPE_SIZE)
#ifdef WITHOUT_REPLY_TYPE_CHECK
#define TYPE_FITS true
#else
#define TYPE_FITS (reply.type == stage)
#endif
#ifdef WITHOUT_REPLY_EPOCH_CHECK
#define EPOCH_FITS true
#else
#define EPOCH_FITS (reply.epoch == epoch)
#endif
#ifdef WITHOUT_REPLY_POSITION_CHECK
#define POSITION_FITS true
#else
#define POSITION_FITS (reply.first == at[STRIPE])
#endif

inline end_stage_if_done() {
  i = 0;
  do :: i < STRIPES && at[i] == stripe_end[i] -> i++ :: else -> break od;
  if
  :: i == STRIPES && stage == CLEAR -> stage = IDLE
  :: i == STRIPES && stage != CLEAR -> enter_stage(stage + 1)
  :: else
  fi
}

inline reply_reaches_receiver() {
  if
  :: reply.type && stage != IDLE && TYPE_FITS && EPOCH_FITS && POSITION_FITS &&
     reply.next <= stripe_end[STRIPE] ->
     for (i : 0 .. CELLS - 1) {
       if
       :: stage == READ && reply.cells[i].key -> merge(reply.cells[i].key, reply.cells[i].value)
       :: else
       fi
     }
     at[STRIPE] = reply.next;
     if
     :: reply.next < stripe_end[STRIPE] -> request(reply.next)
     :: else -> end_stage_if_done()
     fi
  :: else
  fi
}

#ifdef WITHOUT_WAIT_FOR_CLEARS
#define MAY_BEGIN ((stage == IDLE || stage == CLEAR) && !last_drain_begun)
#else
#define MAY_BEGIN (stage == IDLE && !last_drain_begun)
#endif
#ifdef WITHOUT_KNOWN_SEEDS
#define MAY_SEED true
#else
#define MAY_SEED has_key[key]
#endif

inline choose_key() {
  if :: key = 1 :: key = 2 :: key = 3 fi
}

#define WAS_REQUESTED(type, first) (requested[reply.epoch] & REQUEST_BIT(type, first))

inline choose_request() {
  reply.epoch = !requested[0];
  do :: reply.epoch < epoch -> reply.epoch++ :: break od;
  if
  :: WAS_REQUESTED(SEED, 0) -> reply.type = SEED
  :: WAS_REQUESTED(SWAP, 0) -> reply.type = SWAP
  :: WAS_REQUESTED(READ, 0) -> reply.type = READ
  :: WAS_REQUESTED(CLEAR, 0) -> reply.type = CLEAR
  fi;
  if
  :: skip
  :: WAS_REQUESTED(reply.type, 1) -> reply.first = 1
#if STRIPES < CELLS
  :: reply.type == SEED || reply.type == READ -> is_partial = 1
#endif
  fi
}

active proctype lease() {
  do
  :: atomic {
       tuples_left && !last_drain_begun ->
       choose_key();
       d_step { tuple_reaches_switch(); clear_scratch() }
     }
  :: atomic {
       MAY_BEGIN && epoch < SWAPS - 1 ->
       choose_key();
       if
       :: d_step { MAY_SEED -> seed_of[epoch] = key; enter_stage(SEED); clear_scratch() }
       :: d_step { enter_stage(SWAP); clear_scratch() }
       fi
     }
  :: d_step { MAY_BEGIN -> last_drain_begun = 1; enter_stage(SWAP); clear_scratch() }
  :: atomic {
       epoch || requested[0] ->
       choose_request();
       d_step { request_reaches_switch() }
       if
       :: d_step { reply.type -> copy_reply(held, reply); clear_scratch() }
       :: d_step { reply.type -> reply_reaches_receiver(); clear_scratch() }
       :: d_step { clear_scratch() }
       fi
     }
  :: d_step { held.type -> copy_reply(reply, held); reply_reaches_receiver(); clear_scratch() }
  :: d_step {
       last_drain_begun && stage == IDLE ->
       for (i : 1 .. KEYS) { assert(!owed[i] && has_key[i] == was_sent[i]) }
       clear_scratch()
     }
  od
}
