# The example in the manual is built from the manual's own text.
set(manual ${PROJECT_SOURCE_DIR}/docs/cpp.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${manual})
file(READ ${manual} manual_text)
string(REGEX MATCH "```cpp\n([^`]*)```" example "${manual_text}")
set(example "${CMAKE_MATCH_1}")
file(CONFIGURE OUTPUT example.cc CONTENT "@example@" @ONLY)
add_executable(client_example ${CMAKE_CURRENT_BINARY_DIR}/example.cc)
target_link_libraries(client_example PRIVATE powderd::client)
# Without the repository's root, so that the public headers must stand alone.
set_target_properties(client_example PROPERTIES INCLUDE_DIRECTORIES ""
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

powderd_add_test(client_test SOURCES balancer_test.cc chunk_memory_test.cc daemon_test.cc
                 failover_test.cc lists_test.cc mock_daemon.cc nodes_test.cc reorder_buffer_test.cc
                 ring_test.cc start_test.cc stop_test.cc stream_test.cc
                 LIBRARIES powderd::client powderd_job powderd_fake_device powderd_proto powderd_rpc)
add_dependencies(client_test client_example powderd)
