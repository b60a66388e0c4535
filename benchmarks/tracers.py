"""Whether CUPTI gives nsys's verdicts and times on the clean cases. Needs a GPU and the `cupti` extra.

python benchmarks/tracers.py FOLDER [-k EXPRESSION]

The two runs are kept in the folder. If they are there already, they are only compared again.
"""

import argparse
from pathlib import Path
from statistics import median

from new_values import is_apart
from speed import TINY_US

import profharness as ph


def cases_under(tracer, folder, select):
    output, workloads = folder / tracer, Path(__file__).with_name("clean_cases.py")
    result = (
        ph.validate(output) if output.exists() else ph.profile(workloads, select=select, tracer=tracer, output=output)
    )
    return {case.id: case for case in result.cases}


def report(name, figure, pairs):
    times = {nsys.id: (getattr(cupti, figure), getattr(nsys, figure)) for cupti, nsys in pairs}
    times = {case_id: pair for case_id, pair in times.items() if all(pair)}
    apart = {case_id: pair for case_id, pair in times.items() if is_apart(*pair)}
    if times:
        print(f"{name}: {len(times) - len(apart)} of {len(times)} are within 1% or 0.1 us.", end=" ")
        print(f"The median ratio is {median(cupti_us / nsys_us for cupti_us, nsys_us in times.values()):.4f}.")
    for case_id, (cupti_us, nsys_us) in apart.items():
        print(f"  {case_id}: {cupti_us:.2f} us under CUPTI, and {nsys_us:.2f} under nsys")


def main(folder, select):
    under_cupti, under_nsys = (cases_under(tracer, folder, select) for tracer in ("cupti", "nsys"))
    pairs = [(under_cupti[case_id], case) for case_id, case in under_nsys.items()]
    print(f"{sum(cupti.verdict == nsys.verdict for cupti, nsys in pairs)} of {len(pairs)} cases get the same verdict.")
    for cupti, nsys in pairs:
        if cupti.verdict != nsys.verdict:
            print(f"  {nsys.id} is {cupti.verdict} under CUPTI, and {nsys.verdict} under nsys")
    report("Kernel sums", "kernel_sum_us", pairs)
    report(f"GPU times from {TINY_US} us up", "time_us", [pair for pair in pairs if (pair[1].time_us or 0) >= TINY_US])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-k", dest="select")
    main(**vars(parser.parse_args()))
