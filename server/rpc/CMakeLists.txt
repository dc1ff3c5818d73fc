set(health ${CMAKE_CURRENT_BINARY_DIR}/health.pb.cc)
add_custom_command(
  OUTPUT ${health} ${CMAKE_CURRENT_BINARY_DIR}/health.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/health.proto
  DEPENDS health.proto
  VERBATIM)
set_source_files_properties(${health} PROPERTIES COMPILE_OPTIONS "-w;-O1")

add_library(
  powderd_rpc STATIC
  access.cc
  address.cc
  batch_parser.cc
  benchmark_service.cc
  callers.cc
  channelz.cc
  convert.cc
  geometry_upload.cc
  integrate_call.cc
  message_guard.cc
  peer_user.cc
  powder_service.cc
  result_encoder.cc
  result_rooms.cc
  ring_service.cc
  rpc_server.cc
  tcp_connections.cc
  unix_acceptor.cc
  watch_service.cc
  ${health})
target_include_directories(powderd_rpc SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(powderd_rpc PUBLIC powderd_engine
                      PRIVATE powderd_log powderd_proto powderd_ring gRPC::grpc++_reflection
                              nlohmann_json::nlohmann_json OpenSSL::Crypto)
