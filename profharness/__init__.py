"""A GPU timer for PyTorch that checks every measurement against a trace.

The public API is what this module exports. It is imported lazily, so that judging a run never
pays for torch and `--help` never pays for pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from profharness.inline.bench import MeasurementWarning as MeasurementWarning
    from profharness.inline.bench import do_bench as do_bench
    from profharness.model.comparison import Comparison as Comparison
    from profharness.model.errors import ProfharnessError as ProfharnessError
    from profharness.model.errors import SetupError as SetupError
    from profharness.model.errors import UsageError as UsageError
    from profharness.model.evidence import Proof as Proof
    from profharness.model.executor import Executor as Executor
    from profharness.model.executor import Wrapped as Wrapped
    from profharness.model.result import Result as Result
    from profharness.model.spec import Pass as Pass
    from profharness.model.workload import Call as Call
    from profharness.model.workload import Fusion as Fusion
    from profharness.model.workload import Step as Step
    from profharness.model.workload import workload as workload
    from profharness.run.auditing import audit as audit
    from profharness.run.comparing import compare as compare
    from profharness.run.folder import Recording as Recording
    from profharness.run.folder import load as load
    from profharness.run.profiling import profile as profile
    from profharness.run.validation import validate as validate

__version__ = "0.1.0"

_HOMES = {
    "Call": "model.workload",
    "Comparison": "model.comparison",
    "Executor": "model.executor",
    "Fusion": "model.workload",
    "MeasurementWarning": "inline.bench",
    "Pass": "model.spec",
    "ProfharnessError": "model.errors",
    "Proof": "model.evidence",
    "Recording": "run.folder",
    "Result": "model.result",
    "SetupError": "model.errors",
    "Step": "model.workload",
    "UsageError": "model.errors",
    "Wrapped": "model.executor",
    "audit": "run.auditing",
    "compare": "run.comparing",
    "do_bench": "inline.bench",
    "load": "run.folder",
    "profile": "run.profiling",
    "validate": "run.validation",
    "workload": "model.workload",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'profharness' has no attribute {name!r}")
    return getattr(import_module(f"profharness.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
