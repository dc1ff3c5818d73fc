add_library(
  powderd_client STATIC
  addresses.cc
  buffer_pool.cc
  byte_call.cc
  channels.cc
  client.cc
  cluster.cc
  convert.cc
  copier.cc
  crew.cc
  extents.cc
  lane.cc
  merger.cc
  node.cc
  pace.cc
  pipeline.cc
  pipeline_routes.cc
  response_pool.cc
  result_decoder.cc
  result_room.cc
  ring.cc
  session.cc
  stream.cc
  upload.cc
  watchdog.cc
  wire.cc)
add_library(powderd::client ALIAS powderd_client)
target_include_directories(powderd_client
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(
  powderd_client
  PUBLIC absl::status absl::statusor
  PRIVATE powderd_proto absl::strings Threads::Threads)
