# One suite for every back end.
powderd_add_test(device_test
  SOURCES batching_test.cc decoding_test.cc harness.cc reference.cc sums_test.cc unpacking_test.cc
  LIBRARIES powderd_cpu powderd_cuda PkgConfig::hwy PkgConfig::lz4 PkgConfig::zstd)
