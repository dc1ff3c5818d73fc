// What a TIFF file says beside its pixels.
#pragma once

#include <tiffio.h>

#include <vector>

#include "client/formats/header_entry.h"
#include "client/formats/image/byte_source.h"

namespace powderd::formats {

// The description, texts and private tags of the current directory, and MarCCD's own header.
std::vector<HeaderEntry> ReadTiffHeader(TIFF* tiff, ByteSource& source);

}  // namespace powderd::formats
