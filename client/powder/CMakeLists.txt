set(parsers bench_commands.cc bridge_command.cc export_command.cc inspect_command.cc
            integrate_command.cc main.cc option_flags.cc status_command.cc)
add_executable(powder ${parsers} progress.cc python_commands.cc)
target_link_libraries(powder PRIVATE powderd_bench powderd_bridge powderd_job CLI11::CLI11
                                     nlohmann_json::nlohmann_json
                                     $<TARGET_NAME_IF_EXISTS:absl::log_initialize>)
# Parsing flags takes no time, but optimizing CLI11 does.
set_source_files_properties(${parsers} PROPERTIES COMPILE_OPTIONS -O0)
