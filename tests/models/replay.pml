// OutboundLink and InboundLinks (src/transport/net). A producer sends rounds through one slot, paced by credit. The link
// may break at any moment, and a broken connection may go on delivering what was sent on it until it is fenced.
// The slot must hold its round for as long as it is read, and the semaphore must never fall.
#define ROUNDS 3
#define EPOCHS 3
#ifdef NO_COPY
#define PAYLOAD(op) source
#else
#define PAYLOAD(op) ((op) + 1)
#endif

chan connection[EPOCHS] = [ROUNDS] of { byte, byte };  // An op: its payload, and its signal's value.
byte first[EPOCHS];                                     // In each connection's hello.
byte source, pushed, released, credit;
byte slot, semaphore;
byte applied, awaited_epoch;
bool is_accepted[EPOCHS], is_fenced[EPOCHS], is_dialed[EPOCHS];

active proctype producer() {
  do
  :: d_step { pushed < ROUNDS && credit == pushed && released == pushed -> pushed++; source = pushed }
  :: d_step { pushed > 0 && released == pushed -> source = 0 }  // Once it is flushed, the program may write over it.
  :: credit == ROUNDS -> break
  od
}

active proctype consumer() {
  do
  :: semaphore > credit -> assert(slot == credit + 1); slot = 0; assert(slot == 0); credit++
  :: credit == ROUNDS -> break
  od
}

active proctype sender() {
  byte epoch, next, e;
  is_dialed[0] = true;
end:
  do
  :: d_step { next < pushed -> connection[epoch]!PAYLOAD(next), next + 1; next++; released = (next > released -> next : released) }
  :: epoch + 1 < EPOCHS ->
     epoch++;
     d_step {  // The receiver answers the query.
#ifndef NO_FENCE
       for (e : 0 .. epoch - 1) { is_fenced[e] = is_accepted[e] }
#endif
       awaited_epoch = epoch;
#ifdef NO_QUESTION
       next = first[epoch - 1];
#else
       next = applied;
#endif
     }
     d_step { first[epoch] = next; is_dialed[epoch] = true }
  od
}

active [EPOCHS] proctype receiver() {
  byte epoch = _pid - 3, payload, value;
end:
#ifdef STALE_HELLO
  is_dialed[epoch] -> is_accepted[epoch] = true;
#else
  d_step { is_dialed[epoch] && epoch == awaited_epoch -> is_accepted[epoch] = true }
#endif
end_of_ops:
  do
  :: d_step { !is_fenced[epoch] && len(connection[epoch]) > 0 -> connection[epoch]?payload, value; slot = payload }
end_in_an_op:
     d_step { !is_fenced[epoch] -> assert(value > semaphore); semaphore = value; applied = value }
  od
}
