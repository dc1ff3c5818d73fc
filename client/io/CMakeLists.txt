find_package(HDF5 1.10.7 MODULE REQUIRED COMPONENTS C GLOBAL)
if(HDF5_VERSION VERSION_LESS 2.0)
  message(STATUS "HDF5 ${HDF5_VERSION} cannot read the newest files, such as those of h5py's "
                 "libver=\"latest\". HDF5 2.0 or later can.")
endif()
find_package(BZip2 REQUIRED)
pkg_check_modules(blosc REQUIRED IMPORTED_TARGET blosc>=1.16)
pkg_check_modules(lzf REQUIRED IMPORTED_TARGET liblzf)
pkg_check_modules(blosc2 IMPORTED_TARGET blosc2>=2.16)

add_library(
  powderd_io STATIC
  auxiliary_names.cc
  catalog.cc
  chunk_reader.cc
  data_series.cc
  dataset.cc
  dataset_search.cc
  dataspace.cc
  edf.cc
  file_driver.cc
  file_fields.cc
  file_sequence.cc
  filter_chain.cc
  filters.cc
  frame_blocks.cc
  frame_ids.cc
  frame_range.cc
  hdf5.cc
  image_formats.cc
  image_key.cc
  image_reader.cc
  job_record.cc
  links.cc
  location.cc
  mapping_heap.cc
  missing_tail.cc
  nearby_numbers.cc
  nexus.cc
  nexus_sink.cc
  npy.cc
  number_type.cc
  nxazint.cc
  origins.cc
  output_files.cc
  own_filters.cc
  pending_file.cc
  pixel_markers.cc
  printable.cc
  readings.cc
  result_sink.cc
  result_store.cc
  result_writer.cc
  row_encoder.cc
  scan_choice.cc
  scan_images.cc
  scan_layout.cc
  scan_mesh.cc
  scan_reader.cc
  scan_survey.cc
  scan_writer.cc
  selection.cc
  series_numbering.cc
  small_values.cc
  stored_array.cc
  structure_edit.cc
  surroundings.cc
  text_pattern.cc
  text_sink.cc
  tiff.cc
  unwritten_frames.cc
  virtual_array.cc
  virtual_mapping.cc)
target_link_libraries(
  powderd_io
  PUBLIC powderd::client
  PRIVATE powderd_base powderd_chunk HDF5::HDF5 TIFF::TIFF ZLIB::ZLIB absl::cord absl::time
          BZip2::BZip2 PkgConfig::blosc PkgConfig::lzf PkgConfig::zstd)
set_source_files_properties(filters.cc PROPERTIES COMPILE_DEFINITIONS
                            POWDERD_BLOSC2=$<BOOL:${blosc2_FOUND}>)
if(blosc2_FOUND)
  target_sources(powderd_io PRIVATE blosc2_frame.cc)
  target_link_libraries(powderd_io PRIVATE PkgConfig::blosc2)
else()
  message(STATUS "Without Blosc2, files with that filter need its HDF5 plugin.")
endif()
