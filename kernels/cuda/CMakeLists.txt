add_library(powderd_cuda STATIC gather_matrix.cc)
target_link_libraries(powderd_cuda PUBLIC powderd_reduce)
if(NOT POWDERD_CUDA)
  target_sources(powderd_cuda PRIVATE no_cuda.cc)
  return()
endif()

target_sources(
  powderd_cuda
  PRIVATE cuda_device.cc
          cuda_geometry.cc
          cuda_slot.cc
          decode_frames.cu
          decoder.cc
          fetch.cu
          finish_frames.cu
          frame_reducer.cc
          make_lists.cu
          mean_reducer.cc
          parse_blocks.cu
          pick_peaks.cu
          reduce_bins.cu
          resources.cc
          staging.cc
          sum_dim_tiles.cu
          sum_frames.cu
          unpack_blocks.cu
          unpack_list.cc
          unpack_wide.cu
          uplink.cc
          walk_blocks.cu)
# No fused multiply-add, as on the host.
target_compile_options(powderd_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>")
# The kernels for all cards would be most of the daemon's size.
target_compile_options(powderd_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-Xfatbin=-compress-all>")
# The static runtime looks for the driver when it is first used, so the daemon starts without one.
target_link_libraries(powderd_cuda PRIVATE CUDA::cudart_static)
