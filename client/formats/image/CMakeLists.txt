target_sources(
  powderd_formats
  PRIVATE edf.cc
          image_formats.cc
          image_reader.cc
          npy.cc
          tiff.cc)
