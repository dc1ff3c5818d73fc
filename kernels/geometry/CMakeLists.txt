add_library(powderd_geometry STATIC
  bin_axis.cc
  bin_layout.cc
  binning.cc
  build_geometry.cc
  coordinate.cc
  corrections.cc
  detector.cc
  detector_models.cc
  digest.cc
  pixel_map.cc
  pixel_places.cc
  poni.cc
  poni_fields.cc
  poni_matrix.cc
  positions.cc
  size_checks.cc
  splitters.cc
  units.cc
  uploaded_matrix.cc
)
# Nothing here reads errno, and without it a square root is one instruction.
target_compile_options(powderd_geometry PRIVATE -fno-math-errno)
target_link_libraries(powderd_geometry PUBLIC powderd_base
                                       PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
