"""A copy of a recording whose timed steps were not checked, with checks of known errors written into it."""

import shutil

import profharness as ph
from profharness.model.stored.evidence import Evidence
from profharness.model.stored.results import Compared, Difference, Distance, ResultName
from profharness.store.folder import save

OUTPUT = ResultName("output", "output")
# The largest error is 0.5, at an element of 100. At an element of 0 it is 0.01.
DISTANCE = Distance(relative_rms=0.002, magnitude=50, envelope=[(0, 0.01), (100, 0.5)])


def entry(scenario, *differences, **details):
    return Compared.of(scenario, 2, differences, has_distances=True, **details)


def checked_run(source, target, entries=(), limitation=None, **changes):
    """Every case gets 12 checked steps. The second gets `entries` in their scenarios, and `changes` to its evidence."""
    shutil.copytree(source, target)
    run, cases = ph.load(target).run, []
    for index, case in enumerate(run.cases):
        rounding = [Difference.of(OUTPUT, "right", "closeness", distance=DISTANCE)] if index else []
        new = [entry("timed steps", *rounding, count=12), *([entry("first values", *rounding)] if index else [])]
        listed = [*case.evidence.results.compared, *new, *(entries if index == 1 else ())]
        compared = [one.model_dump() for one in {one.scenario: one for one in listed}.values()]
        fields = case.evidence.model_dump() | {"differentiated": ["loss"]}
        fields["results"] |= {"compared": compared, "entries": len(compared), "source": "perturbation"}
        fields["timing"] |= {"warmup_end": "steady", "sampling_end": "precise"}
        if index == 1:
            fields["results"]["limitation"] = limitation
            for name, value in changes.items():
                fields[name] = (fields[name] or {}) | value if isinstance(value, dict) else value
        cases.append(case.model_copy(update={"evidence": Evidence.model_validate(fields)}))
    save(target, run.model_copy(update={"cases": cases}))
    return target
