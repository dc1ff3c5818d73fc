add_library(powderd_geometry STATIC
  bin_axis.cc
  bin_layout.cc
  binning.cc
  build_geometry.cc
  coordinate.cc
  corrections.cc
  detector.cc
  detector_lines.cc
  detector_mask.cc
  detector_models.cc
  digest.cc
  experiment.cc
  pixel_layout.cc
  pixel_map.cc
  pixel_places.cc
  poni.cc
  poni_fields.cc
  poni_matrix.cc
  positions.cc
  sensor.cc
  sensor_materials.cc
  size_checks.cc
  spline.cc
  splitters.cc
  units.cc
  uploaded_matrix.cc
)
# Nothing here reads errno, and without it a square root is one instruction.
target_compile_options(powderd_geometry PRIVATE -fno-math-errno)
target_link_libraries(powderd_geometry PUBLIC powderd_base
                                       PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto)
