# What subcommands in other folders use too.
add_library(
  powderd_cli STATIC
  command.cc
  geometry_inputs.cc
  integrate_inputs.cc
  integration.cc
  integration_flags.cc
  interrupt.cc
  private_daemon.cc
  security_flags.cc
  send_scan.cc
  settings.cc
  worker_settings.cc)
target_link_libraries(powderd_cli PUBLIC powderd_base powderd_job
                      PRIVATE absl::cord CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(powder integrate.cc integrate_command.cc main.cc map_check.cc node_news.cc progress.cc
                      status_command.cc)
target_link_libraries(powder PRIVATE powderd_bench powderd_bridge powderd_cli powderd_io powderd::client
                                     CLI11::CLI11 nlohmann_json::nlohmann_json
                                     $<TARGET_NAME_IF_EXISTS:absl::log_initialize>)
# Parsing flags takes no time, but optimizing CLI11 does.
set_source_files_properties(integrate_command.cc integration_flags.cc main.cc security_flags.cc
                            status_command.cc
                            PROPERTIES COMPILE_OPTIONS -O0)
