// BroadcastRing (src/protocols/broadcast_ring.hpp), with four rows and two readers, who share the first one's inbox.
// A message has one row or two. Every row that is read must be the one at its position.
#define ROWS 4
#define MESSAGES 6
#define READERS 2

byte ring[ROWS];
byte delivered[READERS], consumed[READERS];
byte rows_of[MESSAGES];

inline agree_on_rows() {  // The first rank to reach a call picks its size.
  atomic {
    if
    :: rows_of[message] == 0 -> if :: rows_of[message] = 1 :: rows_of[message] = 2 fi
    :: else
    fi;
    end = position + rows_of[message]
  }
}

active [READERS] proctype reader() {
  byte message, position, end;
  for (message : 0 .. MESSAGES - 1) {
    agree_on_rows();
#ifndef NO_FLAG
    delivered[_pid] >= end;
#endif
    do
    :: position < end -> assert(ring[position % ROWS] == position + 1); position++
    :: else -> break
    od;
    consumed[_pid] = end
  }
}

active proctype root() {
  byte message, position, end;
  for (message : 0 .. MESSAGES - 1) {
    agree_on_rows();
#ifndef NO_CREDIT
    consumed[0] + ROWS >= end;
#ifndef ONLY_THE_HUBS_CREDIT
    consumed[1] + ROWS >= end;
#endif
#endif
    do
    :: position < end -> ring[position % ROWS] = position + 1; position++
    :: else -> break
    od;
    delivered[0] = end;
    delivered[1] = end
  }
}
