base_sources = files(
  'arena.c',
  'array.c',
  'system/command.c',
  'error.c',
  'examples.c',
  'file.c',
  'flags.c',
  'gauge.c',
  'system/heap.c',
  'system/host_memory.c',
  'input.c',
  'system/interrupt.c',
  'map.c',
  'note.c',
  'plain_text.c',
  'system/private_folder.c',
  'system/process.c',
  'ranges.c',
  'setting.c',
  'text/heading.c',
  'text/yaml_file.c',
  'text/yaml_limits.c',
  'system/thread_usage.c',
  'system/turns.c',
  'timers.c',
  'units.c',
)

# These need libraries that a rank does not.
document_sources = files(
  'text/json_text.c',
  'text/sheet.c',
)
