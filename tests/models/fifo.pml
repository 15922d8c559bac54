// A FIFO (src/protocols/fifo.hpp) from a sender's copy engines to a receiver's kernel, whose warps go their own pace.
// The sender may be stopped at any moment, and its stream then runs on. A warp that ends has the right data, and a
// sender that stops with its messages complete keeps no warp from ending.
#define SLOTS 2
#define CHANNELS 2
#define MESSAGES 2
#define TILES 3
#define AT(slot, channel) ((slot) * CHANNELS + (channel))
#define SLOT (tile % SLOTS)
#define DATA (message * TILES + tile + 1)

byte stripes[SLOTS * CHANNELS];
bool empty_flags[SLOTS * CHANNELS] = true, full_flags[SLOTS * CHANNELS];
bool in_message, stopped;  // The halves of the sender's state.
bool released;             // The high halves of its flags.
bool complete, cut_short;

#ifdef ANY_STOP_SPOILS
#define SPOILED stopped
#else
#define SPOILED (stopped && in_message)
#endif

active proctype sender() {
  byte message, tile;
  for (message : 0 .. MESSAGES - 1) {
    in_message = true;
    for (tile : 0 .. TILES - 1) {
#ifndef NO_CREDIT
      released || (empty_flags[AT(SLOT, 0)] && empty_flags[AT(SLOT, 1)]);
#endif
      stripes[AT(SLOT, 0)] = DATA;
      stripes[AT(SLOT, 1)] = DATA;
      atomic { empty_flags[AT(SLOT, 0)] = false; empty_flags[AT(SLOT, 1)] = false }
      atomic { full_flags[AT(SLOT, 0)] = true; full_flags[AT(SLOT, 1)] = true }
    }
#ifdef ALWAYS_UNMARK
    in_message = false
#else
    if
    :: !stopped -> in_message = false
    :: else
    fi
#endif
  }
  complete = true
}

active proctype host() {
  if
  :: skip
  :: true ->
#ifdef MARK_LAST
     atomic { cut_short = !complete; released = true }
     stopped = true
#else
     atomic { cut_short = !complete; stopped = true }
     released = true
#endif
  fi
}

// The watchdog ends a wait for a sender that was cut short.
#define AWAIT(condition) if :: (condition) :: cut_short -> goto poisoned fi

active [CHANNELS] proctype warp() {
  byte message, tile, channel = _pid - 2;
  bool wrong;
  for (message : 0 .. MESSAGES - 1) {
    for (tile : 0 .. TILES - 1) {
#ifndef NO_FLAG
      AWAIT(full_flags[AT(SLOT, channel)]);
#endif
      wrong = wrong || stripes[AT(SLOT, channel)] != DATA;
#ifdef CLEAR_LAST
      empty_flags[AT(SLOT, channel)] = true;
      full_flags[AT(SLOT, channel)] = false
#else
      full_flags[AT(SLOT, channel)] = false;
      empty_flags[AT(SLOT, channel)] = true
#endif
    }
#ifndef NO_LOOK
    AWAIT(!SPOILED);
#endif
    assert(!wrong)
  }
poisoned:
  skip
}
