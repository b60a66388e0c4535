"""The one line that tells why a case failed."""

import pytest

from profharness.model.reasons import in_one_line, with_output

FRAMES = 'Traceback (most recent call last):\n  File "/a/model.py", line 12, in forward\n    assert x.dim() == 2\n'
NVFUSER = (
    "RuntimeError:  INTERNAL ASSERT FAILED at /src/csrc/utils.cpp:511, please report a bug with repro script to "
    "NVFuser at https://github.com/NVIDIA/Fuser/issues. "
)
PLACE = "(INTERNAL ASSERT FAILED at utils.cpp:511)"
NATIVE = "\n\nException raised from bind at /src/csrc/utils.cpp:511 (most recent call first):"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("ValueError: no such size\nSee the manual.", "ValueError: no such size"),
        (
            f'{NVFUSER}\nThe input was:\n  T2\n"""Expected (a == b) . Input 2 is a half"""{NATIVE}',
            f"RuntimeError: Input 2 is a half {PLACE}",
        ),
        (f"{NVFUSER}Expected false . No scheduler fits.{NATIVE}", f"RuntimeError: No scheduler fits. {PLACE}"),
        (f"{NVFUSER}\nExpected a != nullptr . {NATIVE}", f"RuntimeError: Expected a != nullptr . {PLACE}"),
        (
            f"{NVFUSER}\nvoid f() {{}}\nCUDA NVRTC compile error: k.cu(9): error: T3 is undefined\n1 error detected.",
            f"RuntimeError: k.cu(9): error: T3 is undefined {PLACE}",
        ),
        (
            'RuntimeError: ok INTERNAL ASSERT FAILED at "/src/utils.cpp":511, please report a bug to PyTorch. No GPU',
            f"RuntimeError: No GPU {PLACE}",
        ),
        (
            "torch._inductor.exc.InductorError: CppCompileError: C++ compile error\n\nCommand:\ng++ a.cpp\n\n"
            "Output:\n/tmp/a.cpp:3:10: fatal error: omp.h: No such file or directory\ncompilation terminated.",
            "torch._inductor.exc.InductorError: a.cpp:3:10: fatal error: omp.h: No such file or directory",
        ),
        (
            "triton.CompilationError: at 2:8:\ndef kernel(x):\n    i = tl.arange(0, 3)\n        ^\nnot a power of 2",
            "triton.CompilationError: at 2:8: not a power of 2",
        ),
        ("RuntimeError: Cannot load Net:\n\tMissing key: bias", "RuntimeError: Cannot load Net: Missing key: bias"),
        ("RuntimeError: \nThe shapes differ.\nMore.", "RuntimeError: The shapes differ."),
        ("NotImplementedError\nCaused by TypeError: no half", "NotImplementedError, caused by TypeError: no half"),
        ("AssertionError", "AssertionError at model.py:12: assert x.dim() == 2"),
        ("StopIteration", "StopIteration at model.py:12: assert x.dim() == 2"),
        ("KeyError: 'bias'", "KeyError: 'bias' at model.py:12: assert x.dim() == 2"),
        (
            "BackendCompilerFailed: backend='inductor' raised:\nAssertionError: \n\nSet TORCHDYNAMO_VERBOSE=1",
            "AssertionError at model.py:12: assert x.dim() == 2",
        ),
    ],
)
def test_the_line_holds_the_cause_and_not_only_the_exceptions_name(message, expected):
    assert in_one_line(with_output(FRAMES + message, "ValueError: only printed")) == expected


def test_a_worker_that_aborted_is_told_by_its_ending_and_the_cause_that_it_printed():
    printed = NVFUSER.replace("RuntimeError:", "  what():") + f"\nExpected false . No scheduler fits.{NATIVE}"
    reason = with_output("The worker was killed by signal 6 (Aborted).", printed)
    assert (
        in_one_line(reason, "crashed")
        == f"The worker was killed by signal 6 (Aborted). what(): No scheduler fits. {PLACE}"
    )
