// For a process under a tight `ulimit -v` or `ulimit -d`, which count memory that is never touched.
#pragma once

#include <cstdint>

namespace powderd {

// The bytes that the process can still map. UINT64_MAX if it has no such limit.
uint64_t AddressSpaceLeft();

// glibc sets 64 MiB aside for each of many heaps, and 8 MiB for each stack. Under such a limit,
// this gives later threads one heap and small stacks, and has large blocks unmapped when they are
// freed. Otherwise it does nothing. It may be called again.
void SaveAddressSpaceIfShort();

}  // namespace powderd
