nanobind_add_module(
  _core BACKEND_MODULE nanobind_backend NB_SUPPRESS_WARNINGS NOMINSIZE
  array_scan.cc
  client.cc
  feed.cc
  goniometer.cc
  inbox.cc
  job.cc
  module.cc
  options.cc
  poni.cc
  rows.cc
  rule_memory.cc
  runtime.cc
  scan.cc
  types.cc
  writer.cc)
target_link_libraries(_core PRIVATE absl::cleanup HDF5::HDF5 gRPC::grpc++ powderd_job
                                    $<TARGET_NAME_IF_EXISTS:absl::log_globals>)
