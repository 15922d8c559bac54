core_sources += files('descriptor.cpp', 'error.cpp', 'fault.cpp', 'plugin_library.cpp', 'text_file.cpp', 'thread.cpp')
core_sources += files('handle_table.cpp', 'log.cpp', 'settings.cpp', 'settings_sources.cpp', 'settings_table.cpp')
unit_sources += files('text.cpp')  # The benchmark has its own copy, and the command links both.
