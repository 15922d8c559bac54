# Each model, with the defects that must make it fail.
models = {
  'attendance': ['NO_FLAG', 'NO_LEAVE', 'NO_INHERIT', 'LEAVE_UNCHECKED'],
  'broadcast_ring': ['NO_FLAG', 'NO_CREDIT', 'ONLY_THE_HUBS_CREDIT'],
  'direct': ['NO_OPENING', 'NO_PARTS', 'NO_CLOSING', 'NO_TAKE_BACK'],
  'eager': ['NO_FLAG', 'NO_CREDIT'],
  'fifo': ['NO_FLAG', 'NO_CREDIT', 'CLEAR_LAST', 'NO_LOOK', 'MARK_LAST', 'ALWAYS_UNMARK', 'ANY_STOP_SPOILS'],
  'gin_queue': ['NO_CREDIT', 'FIRST_FLAG_ONLY', 'NO_ZEROING', 'CREDIT_OUT_OF_ORDER'],
  'line': ['NO_FLAG', 'NO_CREDIT', 'ONE_FLAG_A_ROW', 'STORE_SPLITS', 'LOAD_SPLITS'],
  'multitree': ['NO_FLAG', 'FEWER_CARRIES', 'FEWER_INBOXES'],
  'packet': ['NO_FLAG', 'NO_CREDIT', 'NO_REFRESH'],
  'proxy_queue': ['NO_FLAG', 'NO_CREDIT', 'RETIRE_WHEN_TAKEN'],
  'replay': ['NO_FENCE', 'NO_QUESTION', 'STALE_HELLO', 'NO_COPY'],
  'ring': ['NO_FLAG', 'NO_CREDIT'],
  'staged': ['NO_FLAG', 'NO_CREDIT', 'SIGNAL_OVERTAKES', 'THREE_BUFFERS', 'THREE_OUTSTANDING'],
  'stream_barrier': ['ONE_HALF', 'NO_CLEARING', 'NO_EXITS', 'NO_LOOK', 'LOOK_AFTER_LEAVING', 'MARK_LAST',
                     'EXITS_STAY_SHUT', 'NO_REPORT'],
}
foreach model, defects : models
  test(model + ' model', find_program('check'), args: [files(model + '.pml'), defects], suite: ['models', 'plain'],
       timeout: 120)
endforeach
