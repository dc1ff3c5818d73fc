// For a process under a tight `ulimit -v` or `ulimit -d`, which count memory that is never touched.
#pragma once

namespace powderd {

// glibc sets 64 MiB aside for each of many heaps, and 8 MiB for each stack. Under such a limit,
// this gives later threads one heap and small stacks. Otherwise it does nothing.
void SaveAddressSpaceIfShort();

}  // namespace powderd
