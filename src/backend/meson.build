core_sources += files('device.cpp', 'host_device.cpp', 'host_memory.cpp', 'numa.cpp')

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  cuda_root = fs.parent(fs.parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()))
  core_sources += files('cuda/cuda_device.cpp', 'cuda/cuda_launcher.cpp', 'cuda/cuda_memory.cpp', 'cuda/driver.cpp',
                        'cuda/gpu.cpp', 'cuda/graph_edges.cpp', 'cuda/nvml.cpp')
  core_arguments += '-DTUTTI_CUDA'
  core_dependencies += declare_dependency(compile_args: ['-idirafter', cuda_root / 'include'])
  embed_source = files('cuda/embed.S')

  # Machine code from sm_90 up comes from the same PTX, which is also kept for GPUs that are not in the list.
  all_archs = ['70', '75', '80', '90', '100', '120']
  known_archs = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  gencodes = []
  foreach archs : [get_option('gpu_archs') == ['all'] ? all_archs : get_option('gpu_archs'), all_archs]
    flags = []
    ptx_to_keep = '90'
    foreach arch : archs
      if arch.endswith('-virtual')
        ptx_to_keep = arch.split('-')[0]
      elif known_archs.contains('sm_' + arch)
        flags += '-gencode=arch=compute_@0@,code=sm_@1@'.format(arch.to_int() >= 90 ? '90' : arch, arch)
      elif gencodes.length() == 0
        message('This nvcc does not know sm_' + arch + ', so it is left out')
      endif
    endforeach
    gencodes += [flags + '-gencode=arch=compute_@0@,code=compute_@0@'.format(ptx_to_keep)]
  endforeach
  gencode = gencodes[0]
  gencode_for_all = gencodes[1]

  # Followed by the architectures. CUDA 12 compresses in a way that all of its drivers can read.
  compile_fat_binary = [nvcc, '-x', 'cu', '-std=c++20', '-fatbin', '-fmad=false', '-Xfatbin=-compress-all',
                        '-Werror=all-warnings', '-Wno-deprecated-gpu-targets',
                        '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
                        '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@']
  # Followed by -DSYMBOL=NAME. Its inputs are embed_source and a fat binary.
  embed_fat_binary = [cxx.cmd_array(), '-c', '-DFAT_BINARY="@INPUT1@"', '@INPUT0@', '-o', '@OUTPUT@']
else
  message('Building the host backend alone: nvcc was not found, or -Dcuda is disabled')
endif
