add_library(powderd_fake_device STATIC fake_device.cc)
target_link_libraries(powderd_fake_device PUBLIC powderd_engine)
target_compile_options(powderd_fake_device PRIVATE -O1)

powderd_add_test(
  engine_test
  SOURCES engine/dispatcher_test.cc engine/registry_test.cc engine/stats_test.cc
          engine/stream_test.cc engine/benchmark_test.cc engine/eviction_test.cc
          engine/live_test.cc
  LIBRARIES powderd_fake_device)
powderd_add_test(memory_test SOURCES main/memory_test.cc LIBRARIES powderd_memory)
powderd_add_test(
  rpc_test
  SOURCES rpc/address_test.cc rpc/landing_test.cc rpc/peer_user_test.cc rpc/ring_lender_test.cc rpc/ring_node_test.cc
          rpc/rpc_server_test.cc rpc/wire_test.cc
  LIBRARIES powderd_fake_device powderd_proto powderd_ring powderd_rpc)

# The daemon on devices that fail when they are told to, for tests/service/test_faults.py.
add_executable(faulty_powderd faulty_powderd.cc)
target_link_libraries(faulty_powderd PRIVATE powderd_main)
target_compile_options(faulty_powderd PRIVATE -O1)
set_target_properties(faulty_powderd PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                                ${PROJECT_BINARY_DIR}/tests/bin)
