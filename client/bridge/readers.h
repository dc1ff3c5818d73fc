// Tells the user who reads the forwarded stream.
#pragma once

#include <cstdint>
#include <set>
#include <vector>
#include <zmq.hpp>

#include "client/bridge/metrics.h"

namespace powderd::bridge {

// ZeroMQ deals messages out among its readers, and discards those on their way to one that leaves,
// both in silence. For one thread. The arguments must outlive it.
class Readers {
 public:
  Readers(zmq::context_t& context, Metrics& metrics)
      : events_(context, zmq::socket_type::pair), metrics_(metrics) {}

  // Before `forward` listens. Its owner stops the monitor before it closes.
  void Monitor(zmq::socket_t& forward);
  // Says what has happened since the last call.
  void Report();

 private:
  void Take(uint16_t event, uint32_t connection);
  // The event of a greeting names no connection, but a reader greets at once.
  void TakeNewestForReader();

  zmq::socket_t events_;
  Metrics& metrics_;
  std::vector<uint32_t> strangers_;  // Connections that have not greeted, the newest last.
  std::set<uint32_t> readers_;
  // One of ZeroMQ's threads may report a greeting before another has reported its connection.
  int early_greetings_ = 0;
  bool failed_ = false;  // The next connection to end had not greeted.
};

}  // namespace powderd::bridge
