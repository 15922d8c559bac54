library_from_command = run_command(path_between, get_option('prefix') / command_folder,
                                   get_option('prefix') / library_folder, check: true)
built = configure_file(input: 'built.hpp.in', output: 'built.hpp', configuration: {
  'LIBRARY_FROM_COMMAND': library_from_command.stdout().strip(),
  'PLOT_MODULE': fs.read('../../bench/plot.py'),
})

timings_source = files('timings.cpp')

# It links only the parts of the core that it names, and none of those holds a kernel.
tutti_command = executable(
  'tutti', built, timings_source,
  files('compare.cpp', 'doctor.cpp', 'findings.cpp', 'job.cpp', 'library.cpp', 'main.cpp', 'mps.cpp', 'output.cpp',
        'process.cpp', 'run.cpp', 'status.cpp', 'autotuner.cpp', 'tune.cpp', 'workload.cpp'),
  files('launcher.cpp', 'selftest/cases.cpp', 'selftest/runner.cpp', 'selftest/selftest.cpp'),
  dependencies: [bench_dep, core_dep],
  override_options: ['optimization=0'],  # It only waits for others, and CLI11 and JSON are slow to optimise.
  install: true, install_dir: command_folder)
