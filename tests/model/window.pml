/* One channel, for an endless stream of rows: the sender's window (src/core/net/window.c), the
 * switch's `seen` and stored bitmaps (src/backends/softswitch/pipeline.c), and the receiver's
 * window (src/core/task/receive/row_receiver.c).
 *
 * A frame that was sent may arrive at any later step, any number of times, or never: that is loss,
 * duplication and reordering. It only dies once its row is LIFETIME rows old, since sequence
 * numbers wrap.
 *
 * No tuple is counted twice, an acknowledged row is counted whole, and a row is dropped as stale
 * only once it is counted whole, so that resending always helps. */

#ifndef W
#define W 2
#endif
#define SEQS (8 * W)
#define LANDMARK_INTERVAL (2 * W)
#ifdef WITHOUT_BOUNDED_DELAY
#define LIFETIME (SEQS - 1)
#elif !defined(LIFETIME)
#define LIFETIME (3 * W)
#endif
#define WHOLE 3 /* A row has two tuples, and so a bitmap two bits. */

#define WRAP(n) (((n) + SEQS) % SEQS)
#ifdef WITHOUT_WRAPPING_COMPARISON
#define SEQ_DIFF(a, b) ((a) - (b))
#else
#define SEQ_DIFF(a, b) (WRAP((a) - (b) + SEQS / 2) - SEQS / 2)
#endif

/* The sender. It starts at an even lap, just before the wrap. */
#define FIRST_SEQ (SEQS - 2 * W)
byte oldest = FIRST_SEQ, next = FIRST_SEQ;
bit acked[SEQS];

/* The switch. */
byte max_seq = FIRST_SEQ - 1;
bit seen[W];
byte stored[W];

/* The receiver. */
byte highest = FIRST_SEQ - 1;
bit arrived[W];

/* The network, by row: a bit for each bitmap that it was forwarded with, and whether it has an
 * ACK. */
byte alive;
byte forwarded[SEQS];
bit has_ack[SEQS];

/* What has been added up, in the switch or in the receiver. */
byte counted[SEQS];

/* Scratch, zero between steps. */
byte seq, tuples, i;
bit is_new;

inline count(bitmap) {
  assert(!(counted[seq] & bitmap));
  counted[seq] = counted[seq] | bitmap
}

inline send_new_row() {
  if
  :: alive < LIFETIME -> alive++
  :: else ->
     seq = WRAP(next - LIFETIME);
     assert(counted[seq] == WHOLE);
     counted[seq] = 0; forwarded[seq] = 0; has_ack[seq] = 0
  fi;
  next = WRAP(next + 1)
}

inline see() {
#if defined(WITHOUT_SEEN)
  is_new = 1
#elif defined(WITHOUT_PARITY)
  is_new = !seen[seq % W];
  seen[seq % W] = 1
#else
  is_new = (seen[seq % W] == seq / W % 2);
  seen[seq % W] = !(seq / W % 2)
#endif
}

#ifdef WITHOUT_LANDMARKS
#define IS_LANDMARK false
#else
#define IS_LANDMARK (seq % LANDMARK_INTERVAL == LANDMARK_INTERVAL - 1)
#endif

/* `tuples` are those that would find a cell now. None stands for a row of another epoch too. */
inline row_reaches_switch() {
  if
#ifndef WITHOUT_STALE_CHECK
  :: SEQ_DIFF(seq, max_seq) <= -W -> assert(counted[seq] == WHOLE)
#endif
#ifdef WITHOUT_EVERY_ROW_SEEN
  :: IS_LANDMARK -> forwarded[seq] = 1 << WHOLE
#endif
  :: else ->
     max_seq = (SEQ_DIFF(seq, max_seq) > 0 -> seq : max_seq);
     see();
     if
     :: is_new ->
        tuples = (IS_LANDMARK -> 0 : tuples);
        count(tuples);
        stored[seq % W] = WHOLE & ~tuples
     :: else ->
#ifdef WITHOUT_STORED_BITMAPS
        stored[seq % W] = WHOLE
#else
        skip
#endif
     fi;
     if
     :: stored[seq % W] -> forwarded[seq] = forwarded[seq] | 1 << stored[seq % W]
     :: else -> has_ack[seq] = 1
     fi
  fi
}

inline row_reaches_receiver() {
  if
#ifndef WITHOUT_INBOX_STALE_CHECK
  :: SEQ_DIFF(seq, highest) <= -W -> assert(counted[seq] == WHOLE)
#endif
  :: else ->
#ifndef WITHOUT_INBOX_FORGETTING
     do
     :: i < SEQ_DIFF(seq, highest) && i < W -> arrived[WRAP(seq - i) % W] = 0; i++
     :: else -> break
     od;
#endif
     highest = (SEQ_DIFF(seq, highest) > 0 -> seq : highest);
     if
#ifndef WITHOUT_INBOX_REPEAT_CHECK
     :: arrived[seq % W]
#endif
     :: else -> count(tuples)
     fi;
     arrived[seq % W] = 1;
     has_ack[seq] = 1
  fi
}

inline ack_reaches_sender() {
  assert(counted[seq] == WHOLE);
  acked[seq] = (WRAP(seq - oldest) < WRAP(next - oldest));
  do
  :: acked[oldest] -> acked[oldest] = 0; oldest = WRAP(oldest + 1)
  :: else -> break
  od
}

inline clear_scratch() {
  seq = 0; tuples = 0; i = 0; is_new = 0
}

#ifdef WITHOUT_WINDOW_LIMIT
#define MAY_SEND (WRAP(next - oldest) <= W)
#else
#define MAY_SEND (WRAP(next - oldest) < W)
#endif

active proctype channel() {
  do
  :: d_step { MAY_SEND -> send_new_row(); clear_scratch() }
  :: atomic {
       alive ->
       seq = WRAP(next - 1);
       do
       :: WRAP(next - seq) < alive -> seq = WRAP(seq - 1)
       :: break
       od;
       if :: tuples = 0 :: tuples = 1 :: tuples = 2 :: tuples = WHOLE fi;
       if
       :: d_step { row_reaches_switch(); clear_scratch() }
       :: d_step { forwarded[seq] >> tuples & 1 -> row_reaches_receiver(); clear_scratch() }
       :: d_step { has_ack[seq] && !tuples -> ack_reaches_sender(); clear_scratch() }
       fi
     }
  od
}
