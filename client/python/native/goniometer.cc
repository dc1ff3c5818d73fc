// What powderd.Goniometer asks of the core. Each call parses the file's text anew.
#include "client/formats/values/goniometer.h"

#include <string>
#include <vector>

#include "client/python/native/bindings.h"

namespace powderd::python {
namespace {

formats::Goniometer Parse(const nb::bytes& text) {
  return Checked(formats::Goniometer::Parse({text.c_str(), text.size()}));
}

}  // namespace

void BindGoniometer(nb::module_& module) {
  module.def("goniometer_motors",
             [](const nb::bytes& text) { return std::vector<std::string>(Parse(text).motors()); });
  module.def("goniometer_detector", [](const nb::bytes& text) { return Parse(text).Poni({}); });
  module.def("goniometer_poni", [](const nb::bytes& text, const std::vector<double>& positions) {
    return Checked(Parse(text).PoniAt(positions));
  });
}

}  // namespace powderd::python
