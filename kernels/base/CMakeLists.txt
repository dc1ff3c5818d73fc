add_library(powderd_base STATIC address_space.cc huge_pages.cc numa.cc parallel.cc version.cc)
set_source_files_properties(version.cc PROPERTIES COMPILE_DEFINITIONS
                                                  POWDERD_VERSION="${PROJECT_VERSION}")
target_link_libraries(powderd_base PUBLIC absl::status absl::statusor absl::strings
                                          absl::str_format Threads::Threads)
