"""Whether CUPTI gives nsys's verdicts and times on the clean cases. Needs a GPU and the `cupti` extra.

python benchmarks/tracers.py FOLDER [-k EXPRESSION]

The two runs are kept in the folder. If they are there already, they are only compared again.
"""

import argparse
from pathlib import Path

from new_values import is_apart, report
from speed import TINY_US

import profharness as ph


def cases_under(tracer, folder, select):
    output, workloads = folder / tracer, Path(__file__).with_name("clean_cases.py")
    result = (
        ph.validate(output) if output.exists() else ph.profile(workloads, select=select, tracer=tracer, output=output)
    )
    return {case.id: case for case in result.cases}


def report_figure(name, figure, pairs):
    times = {nsys.id: (getattr(cupti, figure), getattr(nsys, figure)) for cupti, nsys in pairs}
    times = {case_id: pair for case_id, pair in times.items() if all(pair)}
    if times:
        report(name, times.values())
    for case_id, (cupti_us, nsys_us) in times.items():
        if is_apart(cupti_us, nsys_us):
            print(f"  {case_id}: {cupti_us:.2f} us under CUPTI, and {nsys_us:.2f} under nsys")


def main(folder, select):
    under_cupti, under_nsys = (cases_under(tracer, folder, select) for tracer in ("cupti", "nsys"))
    pairs = [(under_cupti[case_id], case) for case_id, case in under_nsys.items()]
    print(f"{sum(cupti.verdict == nsys.verdict for cupti, nsys in pairs)} of {len(pairs)} cases get the same verdict.")
    for cupti, nsys in pairs:
        if cupti.verdict != nsys.verdict:
            print(f"  {nsys.id} is {cupti.verdict} under CUPTI, and {nsys.verdict} under nsys")
    report_figure("Kernel sums", "kernel_sum_us", pairs)
    longer = [(cupti, nsys) for cupti, nsys in pairs if (nsys.time_us or 0) >= TINY_US]
    report_figure(f"GPU times from {TINY_US} us up", "time_us", longer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-k", dest="select")
    main(**vars(parser.parse_args()))
