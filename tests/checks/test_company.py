"""Which cases must be measured with no other worker's context on the GPU."""

import profharness as ph
from profharness.checks.verdict import Judge
from profharness.model.judged.result import Tolerances


def needing_the_gpu(folder):
    recording = ph.load(folder)
    run = recording.run
    judges = {one.number: Judge(run, one, recording.trace(one.number), Tolerances()) for one in run.workers}
    return {case.spec.id for case in run.cases if case.evidence and judges[case.worker].needs_gpu_to_itself(case)}


def test_only_a_graph_of_short_kernels_needs_the_gpu_to_itself(recording):
    tiny = needing_the_gpu(recording("matrix") / "adam-tiny")
    assert "adam[form=single,size=tiny]/inference/cudagraph" in tiny
    assert "adam[form=single,size=tiny]/inference/eager" not in tiny
    assert needing_the_gpu(recording("matrix") / "ops-rmsnorm") == set()
