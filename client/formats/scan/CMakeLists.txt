target_sources(
  powderd_formats
  PRIVATE file_fields.cc
          file_sequence.cc
          frame_blocks.cc
          nexus_context.cc
          readings.cc
          scan_choice.cc
          scan_images.cc
          scan_layout.cc
          scan_reader.cc
          scan_survey.cc
          scan_writer.cc)
