find_package(nlohmann_json REQUIRED)

add_library(bastion_monitor STATIC
  access_window.cpp
  arguments.cpp
  bpf.cpp
  call_stop.cpp
  call_type.cpp
  cet.cpp
  code_index.cpp
  control_flow.cpp
  detach.cpp
  door_check.cpp
  exec_promise.cpp
  exec_stop.cpp
  filter.cpp
  guards.cpp
  injector.cpp
  interrupted_wait.cpp
  judge.cpp
  launch.cpp
  layout.cpp
  line_sink.cpp
  mapping_watch.cpp
  memory.cpp
  module_cache.cpp
  options.cpp
  own_filters.cpp
  pointee.cpp
  pointee_check.cpp
  proc_files.cpp
  process_memory.cpp
  report.cpp
  session.cpp
  shadow_table.cpp
  signal_relay.cpp
  snapshot.cpp
  stack_history.cpp
  symbols.cpp
  task_table.cpp
  tracee.cpp
  tracer.cpp
  unwind_rule.cpp
  unwinder.cpp
  vault.cpp
  waiter.cpp)
target_link_libraries(bastion_monitor PUBLIC bastion_metadata PRIVATE nlohmann_json::nlohmann_json)
# Neither is on a check's path, and their libraries are slow to optimise.
set_source_files_properties(options.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(bastion-monitor main.cpp)
target_link_libraries(bastion-monitor PRIVATE bastion_monitor)
