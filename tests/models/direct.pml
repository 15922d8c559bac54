// DirectProtocol (src/protocols/direct.hpp), as src/algos/direct.hpp uses it. A round is an all-reduce, in which each rank
// reads all inputs and writes a slice of all outputs, or a broadcast from rank 0 that the others relay in parts.
// Between calls the program rewrites its buffers. Without a fault, all that is read must be this round's. After one,
// every wait ends, and a rank that starts late must not touch the buffers of one that has given up.
#define RANKS 3
#define ROUNDS 2
#define PARTS 2
#define AT(owner, index) ((owner) * RANKS + (index))
#define PEER(distance) ((_pid + (distance)) % RANKS)

byte opening[RANKS * RANKS], closing[RANKS * RANKS];  // By owner and sender.
byte parts[RANKS];                                    // By owner. Rank 0 sends them.
byte input[RANKS], output[RANKS * RANKS];             // An output has a slice for each rank.
mtype = { all_reduce, broadcast };
mtype call[ROUNDS + 1];
bool stop;     // The abort flag.
byte gave_up;  // A bit for each rank.

#define SIGNAL(semaphores, value) semaphores[AT(PEER(1), _pid)] = value; semaphores[AT(PEER(2), _pid)] = value
#define AWAIT(condition, way_out) if :: condition :: stop -> goto way_out fi
#define AWAIT_PEERS(semaphores, way_out) \
  AWAIT(semaphores[AT(_pid, PEER(1))] == round, way_out); AWAIT(semaphores[AT(_pid, PEER(2))] == round, way_out)

inline write(owner, slice) {
  d_step { assert(!(gone_at_start & 1 << (owner))); output[AT(owner, slice)] = round }
}

inline reduce_slice() {
  assert(stop || input[PEER(1)] == round && input[PEER(2)] == round);
  write(_pid, _pid); write(PEER(1), _pid); write(PEER(2), _pid)
}

// The root gives part n to rank n, which passes it on to the third.
inline relay() {
  for (part : 1 .. PARTS) {
    if
    :: _pid == 0 -> write(part, part); parts[1] = round * PARTS + part; parts[2] = round * PARTS + part
    :: else ->
#ifndef NO_PARTS
       AWAIT(parts[_pid] >= round * PARTS + part, failed);
#endif
       if
       :: _pid == part -> assert(stop || output[AT(_pid, part)] == round); write(RANKS - _pid, part)
       :: else
       fi
    fi
  }
  part = 0
}

#define HAS(slice) (output[AT(_pid, slice)] == round)

active [RANKS] proctype rank() {
  byte round, part, gone_at_start;
  for (round : 1 .. ROUNDS) {
    atomic {  // The program fills its buffers, and the kernel starts. The first rank to get here picks the call.
      input[_pid] = round;
      output[AT(_pid, 0)] = 0; output[AT(_pid, 1)] = 0; output[AT(_pid, 2)] = 0;
      gone_at_start = gave_up;
      if
      :: call[round] == 0 -> if :: call[round] = all_reduce :: call[round] = broadcast fi
      :: else
      fi
    }
    SIGNAL(opening, round);
#ifndef NO_OPENING
    AWAIT_PEERS(opening, failed);
#endif
    if
    :: call[round] == all_reduce -> reduce_slice()
    :: else -> relay()
    fi;
    SIGNAL(closing, round);
#ifndef NO_CLOSING
    AWAIT_PEERS(closing, failed);
#endif
    d_step {
      assert(stop || (call[round] == all_reduce -> HAS(0) && HAS(1) && HAS(2) : _pid == 0 || HAS(1) && HAS(2)));
      input[_pid] = 0
    }
  }
  goto done;
failed:  // The kernel marks the communicator as broken, so this rank opens no other round.
#ifndef NO_TAKE_BACK
  SIGNAL(closing, 0); SIGNAL(opening, 0);
#endif
  gave_up = gave_up | 1 << _pid;
done:
  skip
}

active proctype watchdog() {
  if :: stop = true :: skip fi
}
