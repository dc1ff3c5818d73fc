target_sources(
  powderd_formats
  PRIVATE cansas.cc
          earlier_files.cc
          job_record.cc
          kept_values.cc
          list_encoder.cc
          nexus.cc
          nexus_file.cc
          nxazint.cc
          nxazint_columns.cc
          output_files.cc
          output_format.cc
          result_file.cc
          result_store.cc
          result_writer.cc
          row_encoder.cc
          stored_column.cc
          stored_geometry.cc
          stored_result.cc
          structure_edit.cc
          text_axis.cc
          text_files.cc
          text_names.cc
          text_pattern.cc)
target_link_libraries(powderd_formats PRIVATE powderd_geometry)
