// One GIN queue (src/rma/device_api/gin_queues.hpp). A descriptor's words arrive in any order, and requests finish in
// any order. The proxy must take every descriptor once and whole, and a flush must not return early.
#define POSTERS 2
#define POSTS 2
#define SLOTS 2

typedef Slot { byte word[2] }  // Zero until it arrives, and then the request's number plus one.
Slot slot[SLOTS];
byte produced, published;
bool carried_out[POSTERS * POSTS];

active [POSTERS] proctype poster() {
  byte number, count;
  for (count : 1 .. POSTS) {
    d_step { number = produced; produced++ }
#ifndef NO_CREDIT
    number - published < SLOTS;
#endif
    if
    :: slot[number % SLOTS].word[0] = number + 1; slot[number % SLOTS].word[1] = number + 1
    :: slot[number % SLOTS].word[1] = number + 1; slot[number % SLOTS].word[0] = number + 1
    fi
  }
  published > number;
  assert(carried_out[number])
}

inline finish(index) {
  carried_out[running[index] - 1] = true;
  running[index] = 0;
#ifdef CREDIT_OUT_OF_ORDER
  consumed++;
#else
  is_done[index] = true;
  do
  :: is_done[consumed % SLOTS] -> is_done[consumed % SLOTS] = false; consumed++
  :: else -> break
  od;
#endif
  published = consumed
}

active proctype proxy() {
  byte taken, consumed;
  byte running[SLOTS];
  bool is_done[SLOTS];
end:
  do
#ifdef FIRST_FLAG_ONLY
  :: slot[taken % SLOTS].word[0] != 0 ->
#else
  :: slot[taken % SLOTS].word[0] != 0 && slot[taken % SLOTS].word[1] != 0 ->
#endif
     assert(slot[taken % SLOTS].word[0] == taken + 1 && slot[taken % SLOTS].word[1] == taken + 1);
#ifndef NO_ZEROING
     slot[taken % SLOTS].word[0] = 0;
     slot[taken % SLOTS].word[1] = 0;
#endif
     running[taken % SLOTS] = taken + 1;
     taken++
  :: running[0] != 0 -> finish(0)
  :: running[1] != 0 -> finish(1)
  od
}
