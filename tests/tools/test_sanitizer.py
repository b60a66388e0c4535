"""What compute-sanitizer printed on an H100 for the kernels of `tests/gpu/memory_workloads.py`."""

import pytest

from profharness.tools.sanitizer import first_report

PRINTED = {
    "memcheck": """\
========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 4 bytes
=========     at negate+0x150 in negate.cu:8
=========     by thread (127,0,0) in block (31,0,0)
=========     Access to 0x7f7ebe804000 is out of bounds
""",
    "initcheck": """\
========= COMPUTE-SANITIZER
========= Uninitialized __global__ memory read of size 4 bytes
=========     at negate+0x210 in negate.cu:10
=========     by thread (96,0,0) in block (8,0,0)
=========     Address 0x7fe5a0809180
========= \n========= ERROR SUMMARY: 4096 errors
""",
    "racecheck": """\
========= COMPUTE-SANITIZER
========= Error: Race reported between Write access at negate+0xf0 in negate.cu:6
=========     and Read access at negate+0x190 in negate.cu:9 [16384 hazards]
========= \n========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)
""",
    "synccheck": """\
========= COMPUTE-SANITIZER
========= Barrier error detected. Invalid arguments.
=========     at negate+0x250 in negate.cu:11
=========     by thread (0,0,0) in block (8,0,0)
terminate called after throwing an instance of 'c10::AcceleratorError'
""",
}


@pytest.mark.parametrize(
    ("tool", "sentence"),
    [
        ("memcheck", "(negate.cu:8), memcheck reports: Invalid __global__ read of size 4 bytes."),
        ("initcheck", "(negate.cu:10), initcheck reports: Uninitialized __global__ memory read of size 4 bytes."),
        ("racecheck", "(negate.cu:6), racecheck reports: Race reported."),
        ("synccheck", "(negate.cu:11), synccheck reports: Barrier error detected. Invalid arguments."),
    ],
)
def test_a_report_names_the_kernel_and_the_line(tool, sentence):
    assert first_report(tool, PRINTED[tool]).sentence == f"In the kernel negate {sentence}"


def test_a_clean_run_and_a_librarys_kernel_give_no_report():
    assert first_report("memcheck", "========= COMPUTE-SANITIZER\n========= ERROR SUMMARY: 0 errors\n") is None
    assert first_report("initcheck", PRINTED["initcheck"].replace("negate+", "void at::native::reduce_kernel+")) is None
