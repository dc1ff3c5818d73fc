"""Puts the compiled module in its own place. The source of that is in client/python/native."""

import importlib.util
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec

from . import _programs

_path = _programs.module()
_loader = ExtensionFileLoader(__name__, _path)
# muparser brings OpenMP, which as it loads ties this thread to one core if OMP_PROC_BIND is set.
_cores = os.sched_getaffinity(0)
_module = importlib.util.module_from_spec(ModuleSpec(__name__, _loader, origin=_path))
if os.sched_getaffinity(0) != _cores:
    os.sched_setaffinity(0, _cores)
_module.__file__ = _path
sys.modules[__name__] = _module
_loader.exec_module(_module)
