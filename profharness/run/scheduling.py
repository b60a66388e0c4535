"""Which cases a lane takes next."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from profharness.model.request.spec import CaseSpec

_MOST_BASELINES = 8  # of `score`, in one worker. Each waits for its turn, and none is stored until all are done


def startable(pending: Sequence[CaseSpec], running: Iterable[CaseSpec], tried: Iterable[CaseSpec]) -> list[CaseSpec]:
    """Return the pending cases, without the other sizes of a candidate whose first is still running.

    That one builds the candidate, which can take minutes. The others would only fill jobs and wait for it.
    """
    building = {spec.pair for spec in running} - {spec.pair for spec in tried} - {None}
    return [spec for spec in pending if spec.pair not in building]


def next_batch(
    pending: Sequence[CaseSpec], assigned_lanes: Mapping[str, str], lane: str, idle_lanes: int
) -> list[CaseSpec]:
    """Return a lane's next cases: the groups assigned to it, and its share of the unassigned groups.

    A group stays in its lane, so that its speed-ups compare times from one device. A worker stops after about a
    minute and gives back the groups that it did not reach, which evens out a poor split.
    """
    own = [spec for spec in pending if assigned_lanes.get(spec.group) == lane]
    free = [spec for spec in pending if spec.group not in assigned_lanes]
    first = (own or free)[:1]
    if not first or first[0].isolated:
        return first

    def fits(spec: CaseSpec) -> bool:
        """Return whether a case may join the batch. Files share no worker, since an import can change settings."""
        return spec.source == first[0].source and not spec.isolated

    share = min((len(own) + len(free)) / idle_lanes, _MOST_BASELINES if first[0].scoring else math.inf)
    taken = Counter(spec.group for spec in own if fits(spec))
    for group, size in Counter(spec.group for spec in free if fits(spec)).items():
        if taken and taken.total() + size / 2 > share:
            break
        taken[group] = size
    return [spec for spec in pending if spec.group in taken and fits(spec)]


def next_batch_beside_others(available: Sequence[CaseSpec], idle_jobs: int, *, splits_groups: bool) -> list[CaseSpec]:
    """Return one job's share of the cases that its lane may take. A group is split only if there are too few."""
    batch = next_batch(available, {}, "", idle_jobs)
    if splits_groups and len({spec.group for spec in available}) < idle_jobs:
        return batch[: math.ceil(len(available) / idle_jobs)]
    return batch
