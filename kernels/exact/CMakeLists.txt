add_library(powderd_exact STATIC bin_table.cc exact_geometry.cc integer_matrix.cc pixel_rule.cc
                                 result_layout.cc static_sums.cc)
target_link_libraries(powderd_exact PUBLIC powderd_base powderd_chunk)
