add_library(powderd_memory STATIC memory.cc)
target_link_libraries(powderd_memory PRIVATE powderd_base)

add_library(
  powderd_main STATIC
  config_file.cc
  daemon.cc
  devices.cc
  library_logs.cc
  options.cc
  quantities.cc
  security.cc
  settings.cc
  systemd.cc)
target_link_libraries(powderd_main PUBLIC powderd_engine
                      PRIVATE powderd_cpu powderd_cuda powderd_log powderd_memory powderd_metrics
                              powderd_rpc powderd_proto CLI11::CLI11 tomlplusplus::tomlplusplus
                              $<TARGET_NAME_IF_EXISTS:absl::log_initialize>
                              $<TARGET_NAME_IF_EXISTS:absl::log_sink_registry>)

add_executable(powderd main.cc)
target_link_libraries(powderd PRIVATE powderd_main)
