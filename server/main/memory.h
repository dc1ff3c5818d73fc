// How the process keeps and returns the memory that it has freed.
#pragma once

#include <cstdint>

namespace powderd::server {

// Network buffers and results come and go by the gigabyte. Left to itself, glibc hands them back to
// the kernel at once, and each then costs a page fault for every 4 kB. Call it before any thread
// starts.
void KeepFreedMemory();

// What malloc has handed out, modulo 4 GiB.
uint32_t HeapBytesInUse();

// Hands back what was kept. It holds up each thread that allocates meanwhile. For one thread only.
void ReturnFreedMemory();

}  // namespace powderd::server
