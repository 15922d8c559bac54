// The copy engines' calls (src/algos/copy_engine/) and their barrier (src/protocols/resources/stream_barrier.hpp), for
// all-gathers back to back. Rank 0 may be stopped at any moment, and its stream then runs on. Rank 1 is stopped only
// once it reports a wait for a stopped rank. Every call ends, and its output is right or poisoned.
#define RANKS 2
#define CALLS 2
#define TILES 3
#ifdef ONE_HALF
#define HALVES 1
#else
#define HALVES 2
#endif
#define HALF(owner, tile) inbox[(owner) * HALVES + (tile) % HALVES]
#define DATA(tile) (call * TILES + (tile) + 1)

#define ROUNDS 0
#define EXITS 1
#define WORD(owner, set, member) (((owner) * 2 + (set)) * RANKS + (member))
#define STOPPED(rank) high[WORD(rank, ROUNDS, rank)]
#define PEER(rank) (1 - (rank))

byte low[2 * RANKS * RANKS], inbox[RANKS * HALVES];
bool high[2 * RANKS * RANKS];
bool spins[RANKS];       // In the kernel after the copies.
byte completed = CALLS;  // By rank 0 before it was stopped.
byte calls_of_first;

inline meet(set, value) {
  low[WORD(0, set, _pid)] = value;
  low[WORD(1, set, _pid)] = value;
  high[WORD(_pid, set, PEER(_pid))] || low[WORD(_pid, set, PEER(_pid))] >= value
}

inline clear(set) {
  low[WORD(_pid, set, 0)] = 0;
  low[WORD(_pid, set, 1)] = 0
}

inline copy_in(n) {
  wrong = wrong || HALF(PEER(_pid), n) != DATA(n)
}

inline look() {
  poisoned = STOPPED(_pid);
#ifndef NO_LOOK
  if
  :: !poisoned && STOPPED(PEER(_pid)) -> spins[_pid] = true; STOPPED(_pid); poisoned = true
  :: else
  fi
#endif
}

active [RANKS] proctype stream() {
  byte call, tile;
  bool wrong, poisoned;
  for (call : 0 .. CALLS - 1) {
    for (tile : 0 .. TILES - 1) {
      if  // The two directions have a stream each.
      :: tile > 0 -> copy_in(tile - 1); HALF(_pid, tile) = DATA(tile)
      :: tile > 0 -> HALF(_pid, tile) = DATA(tile); copy_in(tile - 1)
      :: else -> HALF(_pid, tile) = DATA(tile)
      fi;
      meet(ROUNDS, tile + 1)
    }
    copy_in(TILES - 1);
#ifndef LOOK_AFTER_LEAVING
    look();
#endif
#ifndef NO_CLEARING
    clear(ROUNDS);
#endif
#ifndef NO_EXITS
    meet(EXITS, 1);
    clear(EXITS);
#endif
#ifdef LOOK_AFTER_LEAVING
    look();
#endif
    atomic {
      assert(poisoned || !wrong);
      assert(!poisoned || call >= completed);  // A rank that stops with its call complete spoils nothing.
      calls_of_first = calls_of_first + (_pid == 0);
      wrong = false;
      poisoned = false
    }
  }
}

#define LAGS(set, member) (low[WORD(self, set, member)] < low[WORD(self, set, self)])
#ifdef NO_REPORT
#define AWAITS(member) false
#else
#define AWAITS(member) (STOPPED(member) && (LAGS(ROUNDS, member) || LAGS(EXITS, member)))
#endif

active [RANKS] proctype host() {
  byte self = _pid - RANKS;
  if
  :: self == 0
  :: true ->
end:
     spins[self] || AWAITS(PEER(self))
  fi;
  atomic {
    completed = (self == 0 -> calls_of_first : completed);
#ifndef MARK_LAST
    STOPPED(self) = true
#endif
  }
  high[WORD(self, ROUNDS, PEER(self))] = true;
#ifndef EXITS_STAY_SHUT
  high[WORD(self, EXITS, PEER(self))] = true;
#endif
#ifdef MARK_LAST
  STOPPED(self) = true
#endif
}
