target_sources(
  powderd_formats
  PRIVATE job_record.cc
          nexus.cc
          nexus_file.cc
          nxazint.cc
          output_files.cc
          result_file.cc
          result_store.cc
          result_writer.cc
          row_encoder.cc
          structure_edit.cc
          text_files.cc
          text_pattern.cc)
