// The multitree protocol (src/protocols/multitree.hpp) on one channel of two hosts, in the order of
// src/algos/levels/multitree.hpp, with one piece to a tile. Rank 0 is the owner. A put reads its source at any time
// after the push, as a replay does, and lands at any time.
#define TILES 8
#define LAG 3
#ifdef FEWER_CARRIES
#define CARRIES (LAG + 1)
#else
#define CARRIES (LAG + 2)
#endif
#ifdef FEWER_INBOXES
#define INBOXES (LAG - 1)
#else
#define INBOXES LAG
#endif
#define CARRY(rank, tile) carry[(rank) * CARRIES + (tile) % CARRIES]
#define INPUT(tile) (2 * (tile) + 1)
#define RESULT(tile) (2 * (tile) + 2)
#define EXISTS(tile) ((tile) >= 0 && (tile) < TILES)

byte carry[2 * CARRIES], inbox[INBOXES], semaphore[2];
chan queue[2] = [TILES] of { byte };

inline await(tile) {
#ifdef NO_FLAG
  skip
#else
  semaphore[_pid] > tile
#endif
}

// In each tick the tile `tick - 1` becomes full, and older ones move on by a stage.
active [2] proctype rank() {
  short tick;
  for (tick : 1 .. TILES + LAG) {
    if
    :: EXISTS(tick - 1) ->
       CARRY(_pid, tick - 1) = INPUT(tick - 1);
       if
       :: _pid == 1 -> queue[1] ! tick - 1
       :: else
       fi
    :: else
    fi;
    if
    :: _pid == 0 && EXISTS(tick - 2) ->
       await(tick - 2);
       assert(inbox[(tick - 2) % INBOXES] == INPUT(tick - 2) && CARRY(0, tick - 2) == INPUT(tick - 2));
       CARRY(0, tick - 2) = RESULT(tick - 2);
       queue[0] ! tick - 2
    :: else
    fi;
    if
    :: _pid == 1 && EXISTS(tick - LAG) -> await(tick - LAG)
    :: else
    fi;
    // A tile drains while the next to fill is already being written.
    if
    :: EXISTS(tick) -> CARRY(_pid, tick) = 0
    :: else
    fi;
    assert(!EXISTS(tick - LAG) || CARRY(_pid, tick - LAG) == RESULT(tick - LAG))
  }
}

active [2] proctype proxy() {
  byte from = _pid - 2, tile;
end:
  do
  :: queue[from] ? tile ->
     if
     :: from == 1 -> inbox[tile % INBOXES] = CARRY(1, tile)
     :: else -> CARRY(1, tile) = CARRY(0, tile)
     fi;
     semaphore[1 - from] = tile + 1
  od
}
