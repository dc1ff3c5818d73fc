// Keeps threads and memory near a device, on a machine with several NUMA nodes.
//
// All of it is a wish. Nothing happens where the system refuses, as a container's filter of system
// calls may, and nothing overrides what the operator or a control group has set.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace powderd {

// The node of a PCI device such as "0000:3B:00.0". Nothing if the machine does not tell, or has
// only one node.
std::optional<int> NodeOfPciDevice(const std::string& bus_id, const std::string& sysfs = "/sys");

// Narrows the cores of the calling thread to those of `node`, unless fewer than `least_cores` would
// be left. Returns whether it did.
bool RunOnNode(int node, int least_cores, const std::string& sysfs = "/sys");

// Has the pages that `memory` gets from now on come from `node`, while that has any free. `memory`
// starts a page. Returns whether that was set, which it is not if the thread has a memory policy.
bool PreferNode(int node, std::span<uint8_t> memory);

}  // namespace powderd
