# Each model, with the defects that must make it fail.
models = {
  'attendance': ['NO_LEAVE', 'NO_INHERIT', 'LEAVE_UNCHECKED'],
  'eager': ['NO_FLAG', 'NO_CREDIT'],
  'packet': ['NO_FLAG', 'NO_CREDIT', 'NO_REFRESH'],
  'proxy_queue': ['NO_FLAG', 'NO_CREDIT', 'RETIRE_WHEN_TAKEN'],
  'ring': ['NO_FLAG', 'NO_CREDIT'],
  'staged': ['NO_FLAG', 'NO_CREDIT', 'SIGNAL_OVERTAKES'],
}
foreach model, defects : models
  test(model + ' model', find_program('check'), args: [files(model + '.pml'), defects], suite: ['models', 'plain'],
       timeout: 120)
endforeach
