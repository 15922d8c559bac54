// PacketProtocol (src/protocols/packet.hpp) with narrow packets. A slot has two rows, which arrive in any order. Rounds
// are short or long, and are exchanges or broadcasts from rank 0. Every row that is accepted must be this round's.
// Flags repeat after 8 rounds here, and all rows are refreshed every 4.
#define ROUNDS 11
#define FLAG(round) (8 + (round) % 8)
#define AT(owner, round, depth) (((owner) * 2 + (round) % 2) * 2 + (depth))
#define PEER (1 - _pid)

typedef Packet { byte data; byte flag }
Packet inbox[8];
byte token[4];
typedef Call { byte rows; bool broadcast; byte finished }
Call call[ROUNDS + 1];

// A rank with no rows for its peer sends a token. Either is the credit: it proves that the round before has been read.
#define ROWS_FROM(sender) (call[round].broadcast && (sender) != 0 -> 0 : call[round].rows)
#define TOKEN(owner) token[(owner) * 2 + round % 2]
#ifdef NO_CREDIT
#define AWAIT_TOKEN skip
#else
#define AWAIT_TOKEN TOKEN(_pid) == round
#endif

inline write(depth, value, mark) {
  d_step { inbox[AT(PEER, round, depth)].data = value; inbox[AT(PEER, round, depth)].flag = mark }
}

inline read(depth) {
  atomic {
#ifndef NO_FLAG
    inbox[AT(_pid, round, depth)].flag == FLAG(round);
#endif
    assert(inbox[AT(_pid, round, depth)].data == round)
  }
}

active [2] proctype rank() {
  byte round;
  for (round : 1 .. ROUNDS) {
    atomic {  // The first rank to reach a round picks the call that both make.
      if
      :: call[round].rows == 0 ->
         if :: call[round].rows = 1 :: call[round].rows = 2 fi;
         if :: call[round].broadcast = true :: skip fi
      :: else
      fi
    }
#ifndef NO_REFRESH
    if
    :: round % 4 < 2 -> write(0, 0, FLAG(round + 6)); write(1, 0, FLAG(round + 6))  // The flag of round - 2.
    :: else
    fi;
#endif
    if
    :: ROWS_FROM(_pid) == 0 -> TOKEN(PEER) = round
    :: ROWS_FROM(_pid) == 1 -> write(0, round, FLAG(round))
    :: ROWS_FROM(_pid) == 2 -> write(0, round, FLAG(round)); write(1, round, FLAG(round))
    :: ROWS_FROM(_pid) == 2 -> write(1, round, FLAG(round)); write(0, round, FLAG(round))
    fi;
    if
    :: ROWS_FROM(PEER) == 0 -> AWAIT_TOKEN
    :: ROWS_FROM(PEER) == 1 -> read(0)
    :: ROWS_FROM(PEER) == 2 -> read(0); read(1)
    fi;
    d_step {  // Forgetting finished calls keeps the search small.
      call[round].finished++;
      if
      :: call[round].finished == 2 -> call[round].rows = 0; call[round].broadcast = false
      :: else
      fi
    }
  }
}
