if not meson.is_cross_build()
  subdir_done()
endif

# An emulator is slow, so this takes the tests of what depends on the processor: arithmetic and alignment.
emulated_tests = executable(
  'emulated-tests', '../api/collectives_test.cpp', '../api/numerics_test.cpp', '../api/send_recv_test.cpp',
  '../released/bits_test.cpp', dependencies: harness_dep)
emulated_groups = {
  'emulated collectives': ['*.AllReduceSums', '*.EveryTypeAndOpIsExactWhenSmall', '*.WorkInPlaceOrNotAtAnyAlignment',
                           '*.TakeEveryCountFromZero', '*.TakeEveryRoot', 'SendRecv.*'],
  'emulated bits': ['Numerics.*', '*/ReleasedBits.*/abb'],
}
foreach name, patterns : emulated_groups
  test(name, emulated_tests, args: ['--seconds=200', '--gtest_filter=' + ':'.join(patterns)], suite: 'emulated',
       timeout: 600)
endforeach
