add_library(powderd_job STATIC flat_field.cc negative_values.cc orientation.cc pixel_rule.cc
                               scan_checks.cc scan_pixels.cc summed_markers.cc)
target_link_libraries(powderd_job PUBLIC powderd_geometry powderd_io PRIVATE powderd_exact)
