#include "client/python/native/bindings.h"
#include "kernels/base/version.h"

NB_MODULE(_core, module) {
  namespace python = powderd::python;
  python::StartRuntime();
  module.attr("version") = powderd::Version();
  python::BindTypes(module);
  python::BindRows(module);
  python::BindOptions(module);
  python::BindClient(module);
  python::BindFeed(module);
  python::BindJob(module);
  python::BindScan(module);
  python::BindWriter(module);
  python::BindPoni(module);
  python::BindGoniometer(module);
}
