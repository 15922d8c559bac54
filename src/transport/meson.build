subdir('bootstrap')
subdir('topology')
subdir('memory')
subdir('net')
