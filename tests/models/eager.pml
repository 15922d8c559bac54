// EagerProtocol (src/protocols/eager.hpp), with two buffers. In each round either rank may be the giver, which does not
// wait for the other unless that is two rounds behind. Every row that is accepted must be this round's.
#define ROUNDS 7
#define BUFFERS 2
#define AT(owner) ((owner) * BUFFERS + round % BUFFERS)
#define PEER (1 - _pid)

typedef Line { byte data; byte flag }
Line inbox[2 * BUFFERS];
byte credit[2];  // The last round that the owner's peer has finished.
byte giver[ROUNDS + 1];

active [2] proctype rank() {
  byte round;
  for (round : 1 .. ROUNDS) {
    atomic {  // The first rank to reach a round picks its giver.
      if
      :: giver[round] == 0 -> if :: giver[round] = 1 :: giver[round] = 2 fi
      :: else
      fi
    }
    if
    :: giver[round] == _pid + 1 ->
#ifndef NO_CREDIT
       credit[_pid] + BUFFERS >= round;
#endif
       d_step { inbox[AT(PEER)].data = round; inbox[AT(PEER)].flag = round }
    :: else ->
       atomic {
#ifndef NO_FLAG
         inbox[AT(_pid)].flag == round;
#endif
         assert(inbox[AT(_pid)].data == round)
       }
    fi;
    credit[PEER] = round
  }
}
