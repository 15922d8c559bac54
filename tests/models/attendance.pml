// Attendance (src/protocols/attendance.hpp). Three blocks start in any order, on a GPU with room for one, two or three. The
// peer answers only once all have taken a first turn. Each block's work must be finished exactly once.
#define BLOCKS 3

byte room;
byte arrived, departed;  // The tally.
byte departures[BLOCKS];
byte first_turns;
byte finished[BLOCKS];

proctype block(byte self) {
  byte inherited, i;
  atomic {
    room > 0;
    room--;
    arrived++;
    inherited = (arrived == BLOCKS -> departed : 0)
  }
  first_turns++;
#if !defined(NO_INHERIT) && !defined(NO_FLAG)
  for (i : 1 .. inherited) { departures[i - 1] != 0 }
#endif
  if
  :: first_turns == BLOCKS
#if defined(LEAVE_UNCHECKED)
  :: arrived < BLOCKS -> atomic { i = departed; departed++ }; departures[i] = self + 1; goto gone
#elif !defined(NO_LEAVE)
  :: atomic { arrived < BLOCKS -> i = departed; departed++ }; departures[i] = self + 1; goto gone
#endif
  fi;
  finished[self]++;
#ifndef NO_INHERIT
  for (i : 1 .. inherited) { finished[departures[i - 1] - 1]++ }
#endif
gone:
  room++
}

init {
  select (room : 1 .. BLOCKS);
  atomic { run block(0); run block(1); run block(2) }
  _nr_pr == 1;
  assert(finished[0] == 1 && finished[1] == 1 && finished[2] == 1)
}
