find_package(HDF5 1.10.7 MODULE REQUIRED COMPONENTS C GLOBAL)
if(HDF5_VERSION VERSION_LESS 2.0)
  message(STATUS "HDF5 ${HDF5_VERSION} cannot read the newest files, such as those of h5py's "
                 "libver=\"latest\". HDF5 2.0 or later can.")
endif()
find_package(BZip2 REQUIRED)
pkg_check_modules(blosc REQUIRED IMPORTED_TARGET blosc>=1.16)
pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(muparser REQUIRED IMPORTED_TARGET muparser>=2.3)
pkg_check_modules(lzf REQUIRED IMPORTED_TARGET liblzf)
pkg_check_modules(blosc2 IMPORTED_TARGET blosc2>=2.16)

add_library(
  powderd_formats STATIC
  frame_range.cc
  hdf5/catalog.cc
  hdf5/chunk_reader.cc
  hdf5/data_series.cc
  hdf5/dataset.cc
  hdf5/dataset_search.cc
  hdf5/dataspace.cc
  hdf5/file_driver.cc
  hdf5/filters.cc
  hdf5/frame_ids.cc
  hdf5/hdf5.cc
  hdf5/links.cc
  hdf5/mapping_heap.cc
  hdf5/own_filters.cc
  hdf5/selection.cc
  hdf5/small_values.cc
  hdf5/stored_array.cc
  hdf5/unwritten_frames.cc
  hdf5/virtual_array.cc
  hdf5/virtual_mapping.cc
  location.cc
  number_type.cc
  printable.cc)
# Of the client library it takes only the value types, which are all in their headers.
target_include_directories(powderd_formats PUBLIC ../cpp/include)
target_link_libraries(
  powderd_formats
  PUBLIC powderd_base
  PRIVATE powderd_chunk HDF5::HDF5 TIFF::TIFF ZLIB::ZLIB absl::cord absl::time BZip2::BZip2
          PkgConfig::blosc PkgConfig::deflate PkgConfig::lzf PkgConfig::muparser PkgConfig::zstd)
set_source_files_properties(hdf5/filters.cc PROPERTIES COMPILE_DEFINITIONS
                            POWDERD_BLOSC2=$<BOOL:${blosc2_FOUND}>)
if(blosc2_FOUND)
  target_sources(powderd_formats PRIVATE hdf5/blosc2_frame.cc)
  target_link_libraries(powderd_formats PRIVATE PkgConfig::blosc2)
else()
  message(STATUS "Without Blosc2, files with that filter need its HDF5 plugin.")
endif()
foreach(folder dectris image result scan values)
  add_subdirectory(${folder})
endforeach()
