// PacketProtocol (src/protocols/packet.hpp) with LL128 lines. A row has two lines, which arrive in any order. One flag
// vouches for all the words of its line, which holds only if a line is stored whole and loaded whole. Rounds are
// exchanges, or broadcasts from either rank. Every word that is accepted must be this round's.
#define ROUNDS 5
#define AT(owner, line) (((owner) * 2 + round % 2) * 2 + (line))
#define TOKEN(owner) token[(owner) * 2 + round % 2]
#define PEER (1 - _pid)
#define SENDS(rank) (senders[round] & 1 << (rank))

typedef Line { byte first; byte last; byte flag }
Line inbox[8];
byte token[4];
byte senders[ROUNDS + 1];  // A bit for each rank.

inline store(line) {
#ifdef STORE_SPLITS  // As over PCIe, where the part with the flag may land first.
  d_step { inbox[AT(PEER, line)].last = round; inbox[AT(PEER, line)].flag = round }
  inbox[AT(PEER, line)].first = round
#else
  d_step { inbox[AT(PEER, line)].first = round; inbox[AT(PEER, line)].last = round; inbox[AT(PEER, line)].flag = round }
#endif
}

inline load(line) {
#ifdef LOAD_SPLITS
  row[line].first = inbox[AT(_pid, line)].first;
#endif
  d_step {
#ifndef LOAD_SPLITS
    row[line].first = inbox[AT(_pid, line)].first;
#endif
    row[line].last = inbox[AT(_pid, line)].last;
    row[line].flag = inbox[AT(_pid, line)].flag
  }
}

#if defined(NO_FLAG)
#define IS_COMPLETE true
#elif defined(ONE_FLAG_A_ROW)
#define IS_COMPLETE (row[1].flag == round)
#else
#define IS_COMPLETE (row[0].flag == round && row[1].flag == round)
#endif

// Like Poll, it loads the whole row and then tests the flags. A poll that failed is repeated once a flag has changed,
// so that one that can never succeed shows as a deadlock.
inline receive() {
  do
  :: if :: load(0); load(1) :: load(1); load(0) fi;
     if
     :: IS_COMPLETE -> break
     :: else -> inbox[AT(_pid, 0)].flag != row[0].flag || inbox[AT(_pid, 1)].flag != row[1].flag
     fi
  od;
  assert(row[0].first == round && row[0].last == round && row[1].first == round && row[1].last == round)
}

active [2] proctype rank() {
  byte round;
  Line row[2];
  for (round : 1 .. ROUNDS) {
    atomic {  // The first rank to reach a round picks the call that both make.
      if
      :: senders[round] == 0 -> if :: senders[round] = 1 :: senders[round] = 2 :: senders[round] = 3 fi
      :: else
      fi
    }
    // A rank with no row for its peer sends a token. Either is the credit: it proves that the round before was read.
    if
    :: SENDS(_pid) -> store(0); store(1)
    :: SENDS(_pid) -> store(1); store(0)
    :: else -> TOKEN(PEER) = round
    fi;
    if
    :: SENDS(PEER) -> receive()
#ifdef NO_CREDIT
    :: else
#else
    :: else -> TOKEN(_pid) == round
#endif
    fi
  }
}
