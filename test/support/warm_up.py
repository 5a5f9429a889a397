"""Shows whether a warm-up has compiled every kernel that is used later."""

import subprocess
import sys

from numba.core.dispatcher import Dispatcher
from samples import ROOT

from corruption_injector.faults.precompile import precompile_fault, precompile_shared
from corruption_injector.faults.registry import all_faults


def precompile_faults():
    precompile_shared()
    for fault in all_faults():
        precompile_fault(fault.name)


def compiled(package):
    modules = [module for name, module in sys.modules.items() if name.startswith(package)]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    return {(each.__name__, str(signature)) for each in kernels for signature in each.signatures}


def check_in_a_fresh_process(folder, module):
    """Runs the module's `check_warm_up`. In this process, the other tests have compiled all there is."""
    paths = [folder, "test/support"]
    script = f"import sys; sys.path[:0] = {paths}; import {module} as t; t.check_warm_up()"
    result = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
