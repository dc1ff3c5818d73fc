// Keeps the forwarding alive when another thread of the bridge crashes.
#pragma once

namespace powderd::bridge {

inline constexpr char kForwardingThread[] = "forward";

// From now on, a thread that aborts or faults is halted for good, and the others go on. That is not
// so for the main thread, those of ZeroMQ, and the one named kForwardingThread.
void HaltThreadsThatCrash();

// The signal of the last such crash, or 0.
int Crash();

// After a crash, the forwarding thread calls this at least once a second. Otherwise it is taken to
// wait for a lock of the halted thread, and the process ends.
void StillForwarding();

}  // namespace powderd::bridge
