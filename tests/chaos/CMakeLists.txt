add_executable(chaos_driver driver.cc)
target_link_libraries(chaos_driver PRIVATE powderd::client powderd_memory ZLIB::ZLIB)
target_compile_options(chaos_driver PRIVATE -O1)
