// What is kept of a scan without being asked for. It never fails, and its cost is bounded.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "client/formats/values/value_catalog.h"

namespace powderd::formats {

struct UnaskedValues {
  NamedValues named;
  const Offer* offer;  // Of the catalog.
};

// Their names differ from each other's and from those of `asked`. `catalog` is loaded.
std::vector<UnaskedValues> ReadUnasked(ValueCatalog& catalog, std::span<const NamedValues> asked,
                                       std::vector<std::string>& remarks);

// Makes it `constant` if all frames have one value.
void Collapse(FrameValues& values);

}  // namespace powderd::formats
