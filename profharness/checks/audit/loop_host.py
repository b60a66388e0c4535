"""What the GPU does during each part of a training loop's host time, when no tracer slows the host.

Under a tracer the GPU catches up, so it is idle for longer, and a call that synchronises may not wait at all. So the
traced steps are replayed at the untraced host's pace. The samples of the stack say which line the host is at.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from profharness.checks.explaining.host import covering, gpu_states
from profharness.trace.frames import Trace

_LAUNCHING = ("forward pass", "backward pass", "optimizer", "other Python")
"""What a tracer slows. The time of the other activities is the same with and without it."""
_FEWEST_SAMPLES = 8
"""About one in each sampled step. A place with fewer may have escaped the traced samples by chance."""
_SAMPLERS_COST = 0.1
"""The sampler slows the host by about this share, so it can shorten a wait by as much."""


def beside_the_gpu(
    untraced: pd.DataFrame, traced: pd.DataFrame, trace: Trace, steps: pd.DataFrame, idle_us: float
) -> pd.DataFrame:
    """Return the untraced samples with the GPU's idle time, and with the host's blocked time as activities of its own.

    Each traced sample has its time in the trace as `at`. The GPU's idle time without the tracer is `idle_us`.
    """
    traced = traced.join(gpu_states(trace, int(trace.ops["process"].iloc[0]), traced["at"].to_numpy()))
    untraced = untraced.assign(**{state: _share(state, untraced, traced).fillna(0) for state in ("waiting", "copying")})
    waits, traced["idle"] = _untraced_steps(untraced, traced, trace, steps)
    idle = _share("idle", untraced, traced).fillna(_share("idle", untraced, traced, ["activity"])).fillna(0)
    # A loader's workers get ahead while the tracer starts, so the traced steps may not wait for them at all.
    loading_us = [part.loc[part["activity"] == "data loader", "time_us"].sum() for part in (traced, untraced)]
    if 2 * loading_us[0] < loading_us[1]:
        idle[is_loading := untraced["activity"] == "data loader"] = 1.0
        untraced.loc[is_loading, ["waiting", "copying"]] = 0.0
    untraced = _with_waits(untraced, waits)
    own = untraced.assign(time_us=_own_us(untraced), idle_us=np.minimum(untraced["time_us"] * idle, _own_us(untraced)))
    is_launching = own["activity"].isin(_LAUNCHING)
    for part in (~is_launching, is_launching):
        part_us = own.loc[part, "idle_us"].sum()
        own.loc[part, "idle_us"] *= min(idle_us / part_us, 1) if part_us else 0
        idle_us = max(idle_us - part_us, 0)
    blocked = [
        untraced.assign(activity=activity, time_us=untraced["time_us"] * untraced[state], idle_us=0.0)
        for activity, state in (("waiting for the GPU", "waiting"), ("copying", "copying"))
    ]
    return pd.concat([own, *blocked]).drop(columns=["waiting", "copying"]).query("time_us > 0")


def _share(
    state: str, untraced: pd.DataFrame, traced: pd.DataFrame, keys: Sequence[str] = ("activity", "place")
) -> "pd.Series[float]":
    """Return for each untraced sample the share of the traced ones like it that are in this state."""
    sums = traced.assign(part=traced["time_us"] * traced[state]).groupby([*keys])[["part", "time_us"]].sum()
    return untraced.join((sums["part"] / sums["time_us"]).rename("share"), on=[*keys])["share"]


def _own_us(samples: pd.DataFrame) -> "pd.Series[float]":
    return samples["time_us"] * (1.0 - samples["waiting"] - samples["copying"])


def _with_waits(untraced: pd.DataFrame, waits: dict[str, float]) -> pd.DataFrame:
    """Return the samples with at least these waits at their places. The step stays as long."""
    samples, is_launching = untraced.copy(), untraced["activity"].isin(_LAUNCHING)
    elsewhere = is_launching & ~samples["place"].isin(waits)
    for place, replayed_us in waits.items():
        here = is_launching & (samples["place"] == place)
        here_us, elsewhere_us = (samples.loc[part, "time_us"].sum() for part in (here, elsewhere))
        wait_us = min(replayed_us, here_us + _SAMPLERS_COST * elsewhere_us / len(waits))
        if wait_us > here_us:
            samples.loc[here, "time_us"] *= wait_us / here_us
            samples.loc[elsewhere, "time_us"] *= 1 - (wait_us - here_us) / elsewhere_us
        samples.loc[here, "waiting"] = samples["waiting"].clip(lower=min(wait_us / here_us, 1))
    return samples.assign(copying=samples["copying"].clip(upper=1 - samples["waiting"]))


def _untraced_steps(
    untraced: pd.DataFrame, traced: pd.DataFrame, trace: Trace, steps: pd.DataFrame
) -> tuple[dict[str, float], list[bool]]:
    """Return the waits in a step that the tracer hides, by place, and whether the GPU is idle at each traced sample."""
    usual, slowed = (part[part["activity"].isin(_LAUNCHING)] for part in (untraced, traced))
    if usual.empty or slowed.empty:
        return {}, traced["idle"].tolist()
    syncs = trace.calls[(trace.calls["role"] == "sync") & (covering(steps, trace.calls["start"].to_numpy()) >= 0)]
    ops, places = trace.ops[covering(steps, trace.ops["launch"].to_numpy()) >= 0], _places_of(syncs, usual, slowed)
    waiting = sorted(filter(None, set(places)))
    usual_us, slowed_us = (_own_us(part)[~part["place"].isin(waiting)].sum() for part in (usual, slowed))
    pace = np.where(traced["activity"].isin(_LAUNCHING), min(usual_us / max(slowed_us, 1), 1), 1)
    host_us = _own_us(traced) * pace * len(steps)
    launches = ops[["stream", "kind"]].assign(at=ops["launch"], time_us=(ops["end"] - ops["start"]) / 1e3)
    synchronised = pd.DataFrame({"at": syncs["start"], "kind": "sync", "place": places})
    events = pd.concat([launches, synchronised, traced[["at"]].assign(kind="sample")]).sort_values("at", kind="stable")
    moments_us = np.interp(events["at"], traced["at"], np.cumsum(host_us))
    waits, idle = _replay(events.assign(after_us=np.diff(moments_us, prepend=0)))
    return {place: waits[place] / len(steps) for place in waiting}, idle


def _places_of(syncs: pd.DataFrame, untraced: pd.DataFrame, traced: pd.DataFrame) -> list[str]:
    """Return the place of each call, or "" if no place near it takes a much larger share of the untraced steps.

    A short call lies between two samples, at the place of either or at one that the untraced samples show beside it.
    """
    places, sampled = untraced["place"], untraced.groupby("place")["time_us"]
    traced_share = traced.groupby("place")["time_us"].sum() / traced["time_us"].sum()
    shares = (sampled.sum() / untraced["time_us"].sum())[sampled.size() >= _FEWEST_SAMPLES]
    growth = (shares / traced_share.reindex(shares.index, fill_value=0)).loc[lambda ratio: ratio > 2]
    place_near: dict[str, str] = {}
    for place in growth.sort_values().index:
        place_near |= dict.fromkeys(places[places.shift(1).eq(place) | places.shift(-1).eq(place)], place)
    after = np.searchsorted(traced["at"], syncs["start"])
    around = (traced["place"].to_numpy()[at.clip(0, len(traced) - 1)] for at in (after, after - 1))
    near = ((*two, *map(place_near.get, two)) for two in zip(*around, strict=True))
    return [next((str(place) for place in candidates if place in growth), "") for candidates in near]


def _replay(events: pd.DataFrame) -> tuple[dict[str, float], list[bool]]:
    """Feed the launches to a queue for each stream. They run twice, so that the first step also follows another."""
    host_us = gpu_end_us = kernels_end_us = 0.0
    stream_ends = defaultdict[int, float](float)
    rows = events[["after_us", "kind", "stream", "time_us", "place"]].to_numpy().tolist()
    for _ in range(2):
        waits, idle = defaultdict[str, float](float), []
        for after_us, kind, stream, time_us, place in rows:
            host_us += after_us
            if kind == "sample":
                idle.append(host_us > gpu_end_us)
            elif kind == "sync":
                waits[place] += max(kernels_end_us - host_us, 0)
                host_us = max(host_us, gpu_end_us)
            else:
                stream_ends[stream] = end_us = max(stream_ends[stream], host_us) + time_us
                gpu_end_us, kernels_end_us = max(gpu_end_us, end_us), max(kernels_end_us, end_us * (kind != "copy"))
    return waits, idle
