// The staged protocol (src/protocols/staged.hpp) with overlap, across the network, for a broadcast from rank 0. A rank
// sends round n + 1 before it receives round n, or after, as it likes. The proxy reads an outbox at any time after the
// push, so that must not be overwritten early either.
#define ROUNDS 7
#ifdef THREE_BUFFERS
#define BUFFERS 3
#else
#define BUFFERS 4
#endif
#ifdef THREE_OUTSTANDING
#define MOST_OUTSTANDING 3
#else
#define MOST_OUTSTANDING 2
#endif
#define AT(owner, round) ((owner) * BUFFERS + (round) % BUFFERS)
#define PEER (1 - _pid)

byte outbox[2 * BUFFERS], inbox[2 * BUFFERS], semaphore[2];
chan queue[2] = [ROUNDS] of { byte };

// A rank with nothing to send signals all the same. That is the credit for an earlier round's buffer.
#ifdef NO_CREDIT
#define SIGNALS(rank) ((rank) == 0)
#else
#define SIGNALS(rank) true
#endif

active [2] proctype rank() {
  byte sent, received;
  do
  :: sent < ROUNDS && sent - received < MOST_OUTSTANDING ->
     sent++;
     outbox[AT(_pid, sent)] = sent;
     if
     :: SIGNALS(_pid) -> queue[_pid] ! sent
     :: else
     fi
  :: received < sent ->
     received++;
#ifndef NO_FLAG
     !SIGNALS(PEER) || semaphore[_pid] >= received;
#endif
     assert(_pid == 0 || inbox[AT(1, received)] == received)
  :: received == ROUNDS -> break
  od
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
