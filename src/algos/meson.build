unit_sources += files(
  'clique_plan.cpp', 'copy.cpp', 'copy_engine/copy_engine.cpp', 'copy_engine/transfers.cpp', 'hub/hub.cpp',
  'levels/multitree_plan.cpp', 'levels/plan.cpp', 'list.cpp', 'nvls/nvls.cpp', 'one_sided.cpp', 'pairs/pairs.cpp',
  'pairs/rails.cpp', 'pairs/transfer_launch.cpp', 'tree/tree.cpp',
)

module_sources = []
fat_binaries = []
foreach module : ['other_ranks', 'ranks8', 'ranks4', 'ranks2', 'levels', 'transfers', 'copy', 'one_sided',
                  'multitree', 'hub', 'multicast', 'probe']
  source = files('kernels' / module + '_module.cpp')
  module_sources += source
  if nvcc.found()
    parts = []
    foreach suffix, flags : fat_binary_parts
      parts += custom_target(input: source, output: module + suffix + '.fatbin',
                             depfile: module + suffix + '.fatbin.d', command: [compile_fat_binary, flags])
    endforeach
    fat_binaries += custom_target(input: [embed_source, parts], output: module + '_fatbin.o',
                                  command: [embed_parts, '-DSYMBOL=fat_binary_' + module])
  endif
endforeach
unit_sources += [module_sources, fat_binaries]
