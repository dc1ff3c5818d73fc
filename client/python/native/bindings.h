// The parts of the module `powderd._core`. The Python files around it have the documentation.
#pragma once

#include "client/python/native/runtime.h"

namespace powderd::python {

void BindTypes(nb::module_& module);
void BindRows(nb::module_& module);
void BindOptions(nb::module_& module);
void BindClient(nb::module_& module);
void BindFeed(nb::module_& module);
void BindJob(nb::module_& module);
void BindScan(nb::module_& module);
void BindWriter(nb::module_& module);
void BindPoni(nb::module_& module);
void BindGoniometer(nb::module_& module);

}  // namespace powderd::python
