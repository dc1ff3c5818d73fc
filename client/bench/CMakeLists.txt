add_library(
  powderd_bench STATIC
  answer_checker.cc
  background_checker.cc
  benchmark.cc
  client_rate.cc
  engine_rate.cc
  latency.cc
  poisson.cc
  reference.cc
  reference_bin.cc
  reference_peaks.cc
  report.cc
  run_bench.cc
  run_simulate.cc
  simulator.cc
  target.cc
  transport_rate.cc
  workload.cc)
target_link_libraries(
  powderd_bench
  PUBLIC powderd_job
  PRIVATE powderd_chunk powderd_dectris powderd_exact powderd_proto nlohmann_json::nlohmann_json)
# It takes long to optimize, and no time to run.
set_source_files_properties(report.cc PROPERTIES COMPILE_OPTIONS -O0)
