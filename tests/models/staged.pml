// The staged protocol (src/protocols/staged.hpp and levels.hpp) across the network, for a broadcast from rank 0.
// The proxy reads an outbox at any time after the push, so that must not be overwritten early either.
#define ROUNDS 5
#define AT(owner, round) ((owner) * 2 + (round) % 2)
#define PEER (1 - _pid)

byte outbox[4], inbox[4], semaphore[2];
chan queue[2] = [ROUNDS] of { byte };

// A rank with nothing to send signals all the same. That is the credit for the other buffer.
#ifdef NO_CREDIT
#define SIGNALS(rank) ((rank) == 0)
#else
#define SIGNALS(rank) true
#endif

active [2] proctype rank() {
  byte round;
  for (round : 1 .. ROUNDS) {
    outbox[AT(_pid, round)] = round;
    if
    :: SIGNALS(_pid) -> queue[_pid] ! round
    :: else
    fi;
#ifndef NO_FLAG
    !SIGNALS(PEER) || semaphore[_pid] >= round;
#endif
    assert(_pid == 0 || inbox[AT(1, round)] == round)
  }
}

active [2] proctype proxy() {
  byte from = _pid - 2, round;
end:
  do
  :: queue[from] ? round ->
#ifdef SIGNAL_OVERTAKES
     semaphore[1 - from] = round;
#endif
     inbox[AT(1 - from, round)] = outbox[AT(from, round)];
     semaphore[1 - from] = round
  od
}
