core_sources += files('device.cpp', 'host_device.cpp', 'host_memory.cpp', 'launcher.cpp', 'numa.cpp')

nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  cuda_root = fs.parent(fs.parent(run_command('realpath', nvcc.full_path(), check: true).stdout().strip()))
  core_sources += files('cuda/cuda_device.cpp', 'cuda/cuda_launcher.cpp', 'cuda/cuda_memory.cpp', 'cuda/driver.cpp',
                        'cuda/gpu.cpp', 'cuda/idle_gate.cpp', 'cuda/graph_edges.cpp', 'cuda/handles.cpp',
                        'cuda/multicast.cpp', 'cuda/nvml.cpp')
  core_arguments += '-DTUTTI_CUDA'
  core_dependencies += declare_dependency(compile_args: ['-idirafter', cuda_root / 'include'])
  embed_source = files('cuda/embed.S')

  # Machine code for sm_70 also serves sm_75. From sm_90 up it comes from the same PTX, which is kept for other GPUs.
  known_archs = run_command(nvcc, '--list-gpu-code', check: true).stdout().split()
  is_cuda_12 = known_archs.contains('sm_70')
  all_archs = [is_cuda_12 ? '70' : '75', '80', '90', '100', '120']
  gencodes = []
  foreach archs : [get_option('gpu_archs') == ['all'] ? all_archs : get_option('gpu_archs'), all_archs]
    older = []
    newer = []
    ptx = '90'
    foreach arch : archs
      if arch.endswith('-virtual')
        ptx = arch.split('-')[0]
      elif not known_archs.contains('sm_' + arch)
        message('This nvcc does not know sm_' + arch + ', so it is left out')
      elif arch.to_int() <= 90
        older += '-gencode=arch=compute_@0@,code=sm_@0@'.format(arch)
      else
        newer += '-gencode=arch=compute_90,code=sm_' + arch
      endif
    endforeach
    gencodes += [[older, newer + '-gencode=arch=compute_@0@,code=compute_@0@'.format(ptx)]]
  endforeach
  gencode = gencodes[0]
  gencode_for_all = gencodes[1]

  # CUDA 12 compresses lightly, so that all of its drivers can read the result. Only recent drivers run GPUs after
  # sm_90, so to save room their code goes in a second fat binary, compressed as CUDA 13 would.
  fat_binary_parts = {'': gencode}
  if is_cuda_12 and gencode[0].length() > 0 and gencode[1].length() > 1
    fat_binary_parts = {'': gencode[0], '-newer': gencode[1] + '--compress-mode=size'}
  endif

  # Followed by the architectures.
  compile_fat_binary = [nvcc, '-x', 'cu', '-std=c++20', '-fatbin', '-fmad=false', '-Xfatbin=-compress-all',
                        '-Werror=all-warnings', '-Wno-deprecated-gpu-targets',
                        '-I' + meson.project_source_root() / 'include', '-I' + meson.project_source_root() / 'src',
                        '-MD', '-MF', '@DEPFILE@', '@INPUT@', '-o', '@OUTPUT@']
  # Followed by -DSYMBOL=NAME. Its inputs are embed_source and a fat binary, or two.
  embed_fat_binary = [cxx.cmd_array(), '-c', '-DFAT_BINARY="@INPUT1@"', '@INPUT0@', '-o', '@OUTPUT@']
  embed_parts = embed_fat_binary + (fat_binary_parts.has_key('-newer') ? ['-DNEWER_FAT_BINARY="@INPUT2@"'] : [])
else
  message('Building the host backend alone: nvcc was not found, or -Dcuda is disabled')
endif
