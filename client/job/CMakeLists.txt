add_library(
  powderd_job STATIC
  background.cc
  connection.cc
  credentials.cc
  dark.cc
  feeder.cc
  flat_field.cc
  frame_source.cc
  geometry_inputs.cc
  grouping.cc
  inspection.cc
  integrate.cc
  interrupt.cc
  job.cc
  map_check.cc
  motor_map.cc
  negative_values.cc
  node_news.cc
  option_fields.cc
  option_table.cc
  options.cc
  orientation.cc
  pixel_rule.cc
  private_daemon.cc
  regions.cc
  result_sink.cc
  row_values.cc
  scan_checks.cc
  scan_pixels.cc
  scan_record.cc
  scan_source.cc
  scan_values.cc
  send_scan.cc
  summed_markers.cc
  worker_settings.cc)
target_link_libraries(powderd_job PUBLIC absl::cord powderd::client powderd_formats powderd_geometry
                      PRIVATE nlohmann_json::nlohmann_json powderd_exact)
