base_sources = files(
  'array.c',
  'error.c',
  'file.c',
  'flags.c',
  'map.c',
  'private_folder.c',
  'ranges.c',
  'setting.c',
  'thread_usage.c',
  'timers.c',
  'units.c',
  'yaml_file.c',
)
