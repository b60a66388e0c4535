"""Whether new values in every step change an honest case's time. Needs a GPU.

python benchmarks/new_values.py [FOLDER] [-k EXPRESSION] [--builds N]

Each honest case is measured twice in one worker: as it is, and with `fixed_inputs=True`. With --builds, each
is built and measured N times, which shows how far two builds of the same case are apart anyway.
"""

import argparse
import dataclasses
import functools
import inspect
import re
from collections import Counter, defaultdict
from itertools import combinations, product
from statistics import median

import clean_cases

import profharness as ph
from profharness import workloads
from profharness.model.workload import Workload
from profharness.workloads.selftest import lookalikes


def both_ways(workload, **options):
    @functools.wraps(workload.build)
    def builder(fixed, build, **arguments):
        built = workload.build(**arguments)
        if fixed and isinstance(built, ph.Call):
            fields = {name: value for name, value in vars(built).items() if name not in ("fn", "args")}
            return ph.Call(built.fn, *built.args, **fields | {"fixed_inputs": True})
        return built

    signature = inspect.signature(workload.build)
    grid = {"fixed": [False, True], "build": [0]}
    added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in grid]
    builder.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])
    return dataclasses.replace(workload, build=builder, grid={**workload.grid, **grid}, **options)


for name in dict.fromkeys(member.rpartition("_")[0] for member in workloads.SUITES["ops"]):
    globals()[name] = both_ways(getattr(workloads, name), executors=["eager"], passes=["forward", "backward"])
for module in (lookalikes, clean_cases):
    globals().update({name: both_ways(found) for name, found in vars(module).items() if isinstance(found, Workload)})


def is_apart(first_us, second_us):
    return abs(first_us - second_us) > max(0.01 * second_us, 0.1)


def report(name, pairs):
    close, ratio = sum(not is_apart(*pair) for pair in pairs), median(first / second for first, second in pairs)
    print(f"{name}: {close} of {len(pairs)} pairs are within 1% or 0.1 us. The median ratio is {ratio:.4f}.")


def main(output, select, builds):
    cases = ph.profile(__file__, select=select, params={"build": list(range(builds))}, output=output).cases
    print(dict(Counter((case.verdict, case.results_checked) for case in cases if case.params["fixed"] == "False")))
    times = defaultdict(lambda: {"False": [], "True": []})
    for case in cases:
        if case.verdict != "valid":
            print(case.id, case.verdict, case.short_reason or [finding.id for finding in case.findings])
        if case.time_us and case.pass_name != "step":
            times[re.sub(r",?fixed=\w+,build=\d+", "", case.id)][case.params["fixed"]].append(case.time_us)
    sides = {name: (own["False"], own["True"]) for name, own in times.items()}
    report("New values against fixed ones", [pair for new, fixed in sides.values() for pair in product(new, fixed)])
    if builds > 1:
        report("Fixed against fixed", [pair for _, fixed in sides.values() for pair in combinations(fixed, 2)])
    for name, (new, fixed) in sides.items():
        if new and fixed and is_apart(median(new), median(fixed)):
            print(f"{name}: {[round(us, 2) for us in new]} us, and {[round(us, 2) for us in fixed]} fixed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?")
    parser.add_argument("-k", dest="select", default="not nvfuser")
    parser.add_argument("--builds", type=int, default=1)
    main(**vars(parser.parse_args()))
