# The libFuzzer program build/address/fuzz/NAME, from NAME_fuzzer.cc and any other SOURCES. Its
# first inputs come from the function NAME in seeds.py. Other builds can compile it, as the target
# NAME_fuzzer, but not link it.
function(powderd_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  set(target ${name}_fuzzer)
  if(POWDERD_SANITIZE STREQUAL "address")
    add_executable(${target} ${target}.cc ${arg_SOURCES})
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                          RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  else()
    add_library(${target} OBJECT EXCLUDE_FROM_ALL ${target}.cc ${arg_SOURCES})
  endif()
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
  add_dependencies(fuzzers ${target})
endfunction()

add_custom_target(fuzzers)
powderd_add_fuzzer(lz4 LIBRARIES powderd_chunk PkgConfig::lz4)
powderd_add_fuzzer(unpack LIBRARIES powderd_chunk PkgConfig::lz4 PkgConfig::zstd)
powderd_add_fuzzer(poni LIBRARIES powderd_geometry)
powderd_add_fuzzer(batch LIBRARIES powderd_proto powderd_rpc)
powderd_add_fuzzer(session LIBRARIES powderd_cpu powderd_proto powderd_rpc)
powderd_add_fuzzer(image LIBRARIES powderd_io)
powderd_add_fuzzer(heap LIBRARIES powderd_io)
powderd_add_fuzzer(chunk SOURCES plain_decoder.cc LIBRARIES powderd_cpu PkgConfig::lz4 PkgConfig::zstd)
powderd_add_fuzzer(dectris1 LIBRARIES powderd_dectris_parser)
powderd_add_fuzzer(dectris2 LIBRARIES powderd_dectris_parser)
