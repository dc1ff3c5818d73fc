powderd_add_test(cuda_test SOURCES packed_samples.cc parsed_block_test.cc unpack_block_test.cc
                                   wide_lz4_test.cc
                 LIBRARIES powderd_cuda PkgConfig::lz4 PkgConfig::zstd)
if(POWDERD_CUDA)
  target_sources(cuda_test PRIVATE resources_test.cc unpack_kernel_test.cc)
  target_link_libraries(cuda_test PRIVATE CUDA::cudart_static)
  target_compile_options(cuda_test PRIVATE -UNDEBUG)
endif()
