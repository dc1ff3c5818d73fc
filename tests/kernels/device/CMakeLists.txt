# One suite for every back end.
powderd_add_test(device_test
  SOURCES batching_test.cc block_walk_test.cc decoding_test.cc destinations_test.cc encoders.cc
          harness.cc reductions_test.cc reference.cc shared_chunks_test.cc shared_tiles_test.cc
          sums_test.cc unpacking_test.cc
  LIBRARIES powderd_cpu powderd_cuda PkgConfig::hwy PkgConfig::lz4 PkgConfig::zstd)
if(POWDERD_CUDA)
  target_sources(device_test PRIVATE failed_launch_test.cc unpack_memory_test.cc)
  target_link_libraries(device_test PRIVATE CUDA::cudart_static)
  target_link_options(device_test PRIVATE
                      LINKER:--wrap=cudaLaunchKernel,--wrap=cudaMalloc,--wrap=cudaMemGetInfo)
endif()
