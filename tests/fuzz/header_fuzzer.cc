// The text in the headers of images: Pilatus lines, JSON and CIF. Input: such a text.
#include <cmath>
#include <optional>
#include <set>
#include <string>

#include "client/formats/image/header_facts.h"
#include "client/formats/image/image_header.h"
#include "tests/fuzz/fuzz.h"

namespace powderd::formats {
namespace {

void Check(const std::vector<HeaderEntry>& header) {
  std::set<std::string> names;
  for (const HeaderEntry& entry : header) {
    FUZZ_CHECK(!entry.name.empty() && names.insert(entry.name).second);
  }
  const Setup setup = FindSetup(header);
  for (const std::optional<double> size :
       {setup.wavelength, setup.distance, setup.pixel1, setup.pixel2, FindExposure(header)}) {
    FUZZ_CHECK(!size || (std::isfinite(*size) && *size > 0));
  }
  FUZZ_CHECK(std::isfinite(FindTime(header).value_or(0)) && std::isfinite(setup.angle.value_or(0)));
  const InvalidValues invalid = FindInvalidValues(header, {NumberType::kSigned, 2});
  const double dummy = invalid.dummy.value_or(1);
  FUZZ_CHECK(dummy >= INT16_MIN && dummy <= INT16_MAX && std::abs(dummy) > invalid.delta);
}

}  // namespace
}  // namespace powderd::formats

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view text(reinterpret_cast<const char*>(data), size);
  powderd::formats::ImageHeader description;
  if (!description.AddJson(text)) description.AddLines(text);
  powderd::formats::Check(description.entries());
  powderd::formats::ImageHeader cif;
  cif.AddCif(text);
  powderd::formats::Check(cif.entries());
  return 0;
}
