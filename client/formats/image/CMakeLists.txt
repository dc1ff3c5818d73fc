target_sources(
  powderd_formats
  PRIVATE byte_source.cc
          cbf.cc
          cif.cc
          edf.cc
          fit2d_mask.cc
          header_facts.cc
          image_file.cc
          image_header.cc
          image_page.cc
          image_reader.cc
          nexus_detector.cc
          npy.cc
          tiff.cc
          tiff_header.cc
          unpacked_bytes.cc)
target_link_libraries(powderd_formats PRIVATE absl::hash nlohmann_json::nlohmann_json OpenSSL::Crypto)
