add_library(
  powderd_client STATIC
  client.cc
  cluster/balancer.cc
  cluster/cluster.cc
  cluster/frame_queue.cc
  cluster/name_cache.cc
  cluster/node.cc
  cluster/node_stream.cc
  cluster/node_supervisor.cc
  cluster/rate_estimator.cc
  cluster/upload.cc
  cluster/viewer.cc
  stream.cc
  stream/batcher.cc
  stream/copier.cc
  stream/merger.cc
  transport/addresses.cc
  transport/byte_call.cc
  transport/channels.cc
  transport/convert.cc
  transport/integrate_call.cc
  transport/response_pool.cc
  transport/result_decoder.cc
  transport/result_room.cc
  transport/ring.cc
  transport/ring_memory.cc
  transport/watch_call.cc
  transport/watchdog.cc
  transport/wire.cc)
add_library(powderd::client ALIAS powderd_client)
target_include_directories(powderd_client
                           PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(
  powderd_client
  PUBLIC absl::status absl::statusor
  PRIVATE powderd_proto absl::strings Threads::Threads)
