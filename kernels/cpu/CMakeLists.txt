add_library(powderd_cpu STATIC
  batch_sums.cc
  bin_reducer.cc
  cpu_device.cc
  cpu_slot.cc
  pixel_lister.cc
  reducer.cc
  short_columns.cc
  strip_matrix.cc
  tile_reader.cc
  vector_kernels.cc
)
target_link_libraries(powderd_cpu PUBLIC powderd_reduce PRIVATE powderd_geometry PkgConfig::hwy)
# A loop with a branch becomes one of vectors only if both sides may be worked out.
set_source_files_properties(vector_kernels.cc PROPERTIES COMPILE_OPTIONS -fno-trapping-math)
