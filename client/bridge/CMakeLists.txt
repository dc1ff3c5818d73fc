add_library(
  powderd_bridge STATIC
  archive.cc
  backlog.cc
  bridge.cc
  calibration.cc
  command.cc
  crash_guard.cc
  feeder.cc
  file_names.cc
  groups.cc
  intake.cc
  integrator.cc
  link.cc
  memory_plan.cc
  metrics.cc
  readers.cc
  receiver.cc
  recorder.cc
  replay.cc
  saved_stream.cc
  sequencer.cc
  series.cc
  snapshot.cc)
target_link_libraries(
  powderd_bridge
  PUBLIC powderd_cli powderd_dectris prometheus-cpp::pull
  PRIVATE powderd_chunk powderd_geometry CLI11::CLI11)
set_source_files_properties(command.cc PROPERTIES COMPILE_OPTIONS -O0)
