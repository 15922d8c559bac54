// The send/recv Ring (src/protocols/ring.hpp) across the network. Messages have one or two rows and never wrap. Credit
// comes back once a piece, late, and the receiver leaves without waiting for its last one to go out.
#define PIECE 2
#define ROWS (2 * PIECE)
#define TOTAL 11

byte outbox[ROWS], inbox[ROWS];
byte delivered, consumed;
bool left;
chan sizes = [TOTAL] of { byte };  // Stands for the two ranks making matching calls.
chan puts = [TOTAL] of { byte, byte };
chan credits = [TOTAL] of { byte };

active proctype sender() {
  byte position, rows, row;
  do
  :: position < TOTAL ->
     if
     :: rows = 1
     :: position % ROWS + 2 <= ROWS && position + 2 <= TOTAL -> rows = 2
     fi;
     sizes ! rows;
#ifndef NO_CREDIT
     consumed + ROWS >= position + rows;
#endif
     for (row : position .. position + rows - 1) { outbox[row % ROWS] = row + 1 }
     atomic { puts ! position, rows; position = position + rows; row = 0; rows = 0 }
  :: else -> break
  od
}

active proctype receiver() {
  byte position, rows, row;
  do
  :: position < TOTAL ->
     sizes ? rows;
#ifndef NO_FLAG
     delivered >= position + rows;
#endif
     for (row : position .. position + rows - 1) { assert(inbox[row % ROWS] == row + 1) }
     atomic {
       if
       :: position % PIECE + rows >= PIECE -> credits ! position + rows
       :: else
       fi;
       position = position + rows; row = 0; rows = 0
     }
  :: else -> break
  od;
  left = true
}

active proctype proxies() {
  byte first, rows, row;
end:
  do
  :: puts ? first, rows ->
     for (row : first .. first + rows - 1) { inbox[row % ROWS] = outbox[row % ROWS] }
     atomic { delivered = first + rows; first = 0; rows = 0; row = 0 }
  :: atomic { !left && nempty(credits) -> credits ? consumed }
  od
}
