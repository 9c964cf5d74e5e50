/* A task's rounds (src/core/task/receive/{rounds,sessions}.c and send/row_sender.c), with a switch
 * that absorbs, forwards, miscomputes and dies at any moment. Rows reach the switch once, in any
 * order with everything else, as window.pml shows, and a drain is one step, as drain.pml shows.
 * Each tuple is a digit in base 4, so a total tells how often each has counted. */

#define SENDERS 2
#define TUPLES 3 /* Sender 0 has the first two. */
#define ALL (1 + 4 + 16)
#define LEASES 2
#ifndef ROUNDS
#define ROUNDS (leases == 1) /* That a lease ends before a flushed sender needs it to. */
#endif
#define OWNER(t) ((t) / 2)
#define WEIGHT(t) (1 << 2 * (t))
#define EACH(i, n) for (i : 0 .. n - 1)

mtype = { CHANNEL, ROUND, COMMIT, REPLAY, FINISHED, RECORD, ROUND_END, LAST_END, FINISH };
mtype = { UNSENT, IN_FLIGHT, LOGGED, GONE };
chan down[SENDERS] = [10] of { mtype, byte, byte };     /* A lease, and a round. */
chan up[SENDERS] = [8] of { mtype, byte, byte, byte };  /* A lease, a number, and a digest. */

/* The senders. */
mtype tuple[TUPLES] = UNSENT;
byte tag[TUPLES];
byte channel[SENDERS], round[SENDERS], digest[SENDERS], last_digest[SENDERS];
byte needed[SENDERS], replays_done[SENDERS];
bool owes[SENDERS], has_left[SENDERS], is_finishing[SENDERS], is_finished[SENDERS];

/* The switch. */
byte cells[2], epoch;
bool may_miscompute = true, may_die;

/* The receiver. */
byte store, lease, leases, current, committed, holders, unreported;
byte held[2], reported[2], replays[SENDERS], waits_for[SENDERS];
bool is_drained, holds[SENDERS], uses[SENDERS], is_flushed[SENDERS], counts[SENDERS];

#define HAS(s, state) \
  (s == 0 && (tuple[0] == state || tuple[1] == state) || s == 1 && tuple[2] == state)
#define FLIES(t, s, r) (OWNER(t) == s && tuple[t] == IN_FLIGHT && tag[t] == r)
#define ROUND_IN_FLIGHT(s, r) (FLIES(0, s, r) || FLIES(1, s, r) || FLIES(2, s, r))

hidden byte i, j;

inline finish_those_committed() {
  EACH(j, SENDERS) {
    if
#ifndef WITHOUT_WAIT_FOR_COMMIT
    :: is_flushed[j] && !counts[j] && (!uses[j] || waits_for[j] <= committed) ->
#else
    :: is_flushed[j] && !counts[j] ->
#endif
      counts[j] = true;
      down[j] ! FINISHED, 0, 0
    :: else
    fi
  }
}

inline tell(type, number) {
  EACH(i, SENDERS) {
    if
    :: uses[i] && !counts[i] -> down[i] ! type, lease, number
    :: else
    fi
  }
}

inline drop_lease() {
  EACH(i, SENDERS) {
    if
    :: uses[i] && !counts[i] ->
      is_flushed[i] = false;
      replays[i]++;
      down[i] ! REPLAY, 0, 0
    :: else
    fi;
    uses[i] = false;
    holds[i] = false;
    waits_for[i] = 0
  }
#ifdef WITHOUT_DROPPING
  store = store + held[0] + held[1];
#endif
  lease = 0; epoch = 0; current = 0; committed = 0; holders = 0; unreported = 0;
  cells[0] = 0; cells[1] = 0; held[0] = 0; held[1] = 0; reported[0] = 0; reported[1] = 0;
  is_drained = false
}

active [SENDERS] proctype sender() {
  byte t, number;
  mtype type;
end:
  do
  :: atomic { /* A new tuple goes in a row, or in a record. */
    HAS(_pid, UNSENT) ->
    t = (_pid -> 2 : tuple[0] != UNSENT);
    if
    :: channel[_pid] ->
      tuple[t] = IN_FLIGHT;
      tag[t] = round[_pid];
      digest[_pid] = digest[_pid] + WEIGHT(t);
      needed[_pid] = round[_pid] + 1
    :: else ->
      tuple[t] = GONE;
      up[_pid] ! RECORD, 0, 0, WEIGHT(t)
    fi;
    t = 0
  }
  :: atomic {
#ifndef WITHOUT_WAIT_FOR_ACKS
    owes[_pid] && !ROUND_IN_FLIGHT(_pid, round[_pid] - 1) ->
#else
    owes[_pid] ->
#endif
    up[_pid] ! ROUND_END, channel[_pid], round[_pid] - 1, last_digest[_pid];
    owes[_pid] = false;
    last_digest[_pid] = 0
  }
  :: atomic {
    !is_finishing[_pid] && !owes[_pid] && !HAS(_pid, UNSENT) && !HAS(_pid, IN_FLIGHT) ->
    if
    :: channel[_pid] -> up[_pid] ! LAST_END, channel[_pid], round[_pid], digest[_pid]
    :: else
    fi;
    has_left[_pid] = true;
    is_finishing[_pid] = true;
    up[_pid] ! FINISH, replays_done[_pid], needed[_pid], 0
  }
  :: atomic {
    down[_pid] ? type, t, number ->
    if
    :: type == CHANNEL && is_finishing[_pid] -> up[_pid] ! LAST_END, t, 0, 0
    :: type == CHANNEL && !is_finishing[_pid] -> channel[_pid] = t; has_left[_pid] = false
    :: type == ROUND && !has_left[_pid] ->
      assert(!owes[_pid]);
      owes[_pid] = true;
      last_digest[_pid] = digest[_pid];
      digest[_pid] = 0;
      round[_pid] = number
    :: type == COMMIT ->
      EACH(i, TUPLES) {
        if
#if defined(WITHOUT_RELEASE)
        :: false
#elif defined(WITHOUT_ROUND_OF_BLOCK)
        :: OWNER(i) == _pid && tuple[i] == LOGGED -> tuple[i] = GONE
#else
        :: OWNER(i) == _pid && tuple[i] == LOGGED && tag[i] <= number -> tuple[i] = GONE; tag[i] = 0
#endif
        :: else
        fi
      }
    :: type == REPLAY ->
      EACH(i, TUPLES) {
        if
        :: OWNER(i) == _pid && (tuple[i] == LOGGED || tuple[i] == IN_FLIGHT) ->
          up[_pid] ! RECORD, 0, 0, WEIGHT(i);
          tuple[i] = GONE;
          tag[i] = 0
        :: else
        fi
      }
      channel[_pid] = 0; round[_pid] = 0; digest[_pid] = 0; last_digest[_pid] = 0; needed[_pid] = 0;
      owes[_pid] = false;
      is_finishing[_pid] = false;
      replays_done[_pid]++
    :: type == FINISHED -> is_finished[_pid] = true
    :: else
    fi;
    type = 0; t = 0; number = 0
  }
  od
}

/* A row of a lease that has ended gets no answer. */
active [TUPLES] proctype row() {
#define T (_pid - SENDERS)
end:
  do
  :: atomic {
    tuple[T] == IN_FLIGHT && channel[OWNER(T)] == lease ->
    tuple[T] = LOGGED;
    if
#ifndef WITHOUT_EPOCH_CHECK
    :: tag[T] == epoch -> cells[epoch % 2] = cells[epoch % 2] + WEIGHT(T)
#else
    :: cells[epoch % 2] = cells[epoch % 2] + WEIGHT(T)
#endif
    :: tag[T] >= committed -> held[tag[T] % 2] = held[tag[T] % 2] + WEIGHT(T)
    fi
  }
  od
}

active [SENDERS] proctype session() {
#define S (_pid - SENDERS - TUPLES)
  byte named, number, sum;
  mtype type;
end:
  do
  :: atomic {
    up[S] ? type, named, number, sum ->
    if
    :: type == RECORD && !is_flushed[S] -> store = store + sum
#ifndef WITHOUT_LEASE_CHECK
    :: (type == ROUND_END || type == LAST_END) && holds[S] && named == lease ->
#else
    :: (type == ROUND_END || type == LAST_END) && holds[S] ->
#endif
      assert(number == current && type == LAST_END || number + 1 == current && unreported);
      reported[number % 2] = reported[number % 2] + sum;
      unreported = unreported - (number < current);
      holds[S] = type == ROUND_END;
      holders = holders - !holds[S]
#ifndef WITHOUT_REPLAY_COUNT
    :: type == FINISH && named == replays[S] ->
#else
    :: type == FINISH ->
#endif
      is_flushed[S] = true;
      waits_for[S] = number;
      finish_those_committed()
    :: else
    fi;
    type = 0; named = 0; number = 0; sum = 0
  }
  od
}

active proctype receiver() {
  do
  :: atomic {
    !lease && leases < LEASES ->
    leases++;
    lease = leases;
    if /* One that lives on must not be needed to die for the task to end. */
    :: may_die = leases < LEASES
    :: may_die = false
    fi;
    EACH(i, SENDERS) {
      uses[i] = !is_flushed[i];
      holds[i] = uses[i];
      holders = holders + holds[i]
    }
    tell(CHANNEL, 0)
  }
  :: atomic {
    lease && committed == current &&
    (current < ROUNDS || waits_for[0] > current || waits_for[1] > current) ->
    current++;
    epoch++;
    unreported = holders;
    tell(ROUND, current)
  }
  :: atomic {
    committed < current && !is_drained ->
    held[committed % 2] = held[committed % 2] + cells[committed % 2];
    cells[committed % 2] = 0;
    is_drained = true;
    if
    :: may_miscompute && leases == 1 -> held[committed % 2]++; may_miscompute = false
    :: true
    fi
  }
  :: atomic {
#ifndef WITHOUT_WAIT_FOR_ENDS
    is_drained && !unreported ->
#else
    is_drained ->
#endif
    if
#ifndef WITHOUT_DIGEST
    :: held[committed % 2] != reported[committed % 2] ->
      assert(!may_miscompute); /* A sound switch is never given up on. */
      drop_lease()
#endif
    :: else ->
      store = store + held[committed % 2];
      held[committed % 2] = 0;
      reported[committed % 2] = 0;
      is_drained = false;
      tell(COMMIT, committed);
      committed++;
      finish_those_committed()
    fi
  }
  :: atomic { lease && may_die -> drop_lease() }
  :: counts[0] && counts[1] -> break
  od;
  assert(store == ALL);
  is_finished[0] && is_finished[1]
}
