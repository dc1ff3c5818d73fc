# The health service is generated as if both sides streamed, which is the same on the wire. The daemon
# then sees a call before its request. Reflection shows the file as it is.
set(out ${CMAKE_CURRENT_BINARY_DIR})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS health.proto)
file(READ health.proto text)
string(REGEX REPLACE "\\((stream )?Health" "(stream Health" text "${text}")
file(CONFIGURE OUTPUT ${out}/streamed/health.proto CONTENT "${text}")
set(health ${out}/health.pb.cc ${out}/health.grpc.pb.cc)
add_custom_command(
  OUTPUT ${health} ${out}/health.pb.h ${out}/health.grpc.pb.h
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out}
          ${CMAKE_CURRENT_SOURCE_DIR}/health.proto
  COMMAND protobuf::protoc -I ${out}/streamed --grpc_out=${out}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${out}/streamed/health.proto
  DEPENDS health.proto ${out}/streamed/health.proto
  VERBATIM)
set_source_files_properties(${health} PROPERTIES COMPILE_OPTIONS "-w;-O1")

add_library(
  powderd_rpc STATIC
  access.cc
  address.cc
  batch_parser.cc
  benchmark_service.cc
  callers.cc
  convert.cc
  descriptor_users.cc
  geometry_upload.cc
  health_queue.cc
  health_service.cc
  integrate_call.cc
  landing.cc
  peer_user.cc
  powder_service.cc
  result_encoder.cc
  ring_service.cc
  rpc_server.cc
  strangers.cc
  tcp_connections.cc
  unix_acceptor.cc
  watch_service.cc
  ${health})
target_include_directories(powderd_rpc SYSTEM PRIVATE ${out})
target_link_libraries(powderd_rpc PUBLIC powderd_engine
                      PRIVATE powderd_log powderd_proto powderd_ring gRPC::grpc++_reflection
                              OpenSSL::Crypto)

if(gRPC_VERSION VERSION_GREATER_EQUAL 1.83.1)
  target_sources(powderd_rpc PRIVATE gated_endpoint.cc gated_port.cc)
  target_compile_definitions(powderd_rpc PRIVATE POWDERD_GRPC_HAS_LIMITS=1)
else()
  message(WARNING "gRPC ${gRPC_VERSION} is older than 1.83.1, and so lacks the early refusal "
                  "of oversized messages: whoever can connect, also without a token, can "
                  "exhaust the daemon's memory. See docs/install.md.")
endif()
