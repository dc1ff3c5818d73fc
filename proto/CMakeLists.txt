set(generated)
foreach(name benchmark geometry integration reduction ring service watch)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/powderd/v1/${name})
  set(outputs ${stem}.pb.cc ${stem}.pb.h)
  set(grpc_arguments)
  if(name MATCHES "benchmark|ring|service|watch")
    list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
    set(grpc_arguments --grpc_out=${CMAKE_CURRENT_BINARY_DIR}
                       --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
            ${grpc_arguments} ${CMAKE_CURRENT_SOURCE_DIR}/powderd/v1/${name}.proto
    DEPENDS powderd/v1/${name}.proto
    VERBATIM)
  list(APPEND generated ${outputs})
endforeach()

add_library(powderd_proto STATIC ${generated})
target_include_directories(powderd_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}>)
target_link_libraries(powderd_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_compile_options(powderd_proto PRIVATE -w -O1)
