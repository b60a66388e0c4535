"""Eager as the reference, and the values on which it and an executor are compared."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from profharness.measure.internals import without_compiling
from profharness.measure.probes.traits import Traits, TraitWatch
from profharness.measure.probes.trial import Results, Trial, run_trial
from profharness.measure.step.inputs import FIRST_GRADIENT_SEED, Inputs
from profharness.measure.step.passes import PassRunner
from profharness.measure.values import Source


class RemoteFunction(ABC):
    """A `Call`'s function that runs in another process, where neither a mode nor a float64 run can reach it."""

    traits: Traits
    layouts: Mapping[str, list[int]]
    """Those of its outputs, which arrive as contiguous copies."""
    scratch: Sequence[str]
    """The arguments that it writes. Only its output is compared, so a variant may write these or leave them."""

    @abstractmethod
    def complaint(self, results: Results) -> str | None:
        """Return what its own check finds wrong with these results, for the values of its last call."""


@dataclass(frozen=True)
class Reference:
    """Runs eager, or any other runner, from one starting point as often as it is asked to."""

    runner: PassRunner
    written: Sequence[str] = ()
    """The inputs whose values after a step are among its results."""
    load: Callable[[], object] | None = None
    """Writes the starting values into the inputs. Without it, they are those of the inputs' snapshot."""
    gradient_seed: int = FIRST_GRADIENT_SEED
    random_state: list[Tensor] | None = None
    """Set to replay a timed step with the random numbers that it had."""
    once: bool = False
    """A trial is one step, even if it updates inputs."""
    guards_settings: bool = True
    """Eager's own case needs no guard against an executor that changes torch's settings."""

    @staticmethod
    def of(runner: PassRunner, written: Sequence[str] = (), *, guards_settings: bool = True) -> "Reference":
        """Return the reference for a runner, on the values of its inputs' snapshot."""
        inputs = runner.inputs
        return Reference(PassRunner(inputs, inputs.call.fn, runner.pass_name), written, guards_settings=guards_settings)

    @property
    def inputs(self) -> Inputs:
        return self.runner.inputs

    def on_values(self, source: Source | None, seed: int) -> "Reference":
        """Return this reference with new values in the arguments and in the incoming gradients."""

        def load() -> None:
            self.inputs.restore()
            if source:
                source.write(seed)

        return replace(self, load=load, gradient_seed=seed)

    def trial(
        self, adjust: Callable[[], object] = lambda: None, mode: AbstractContextManager[object] | None = None
    ) -> Trial:
        """Run eager under the workload's own settings, whatever an executor has switched since."""
        with ExitStack() as stack:
            if self.guards_settings:
                stack.enter_context(self.inputs.settings.applied())
            if mode:
                # A compiled function that Dynamo meets under a mode could stay uncompiled for good.
                stack.enter_context(without_compiling())
                stack.enter_context(mode)
            return self.trial_of(self.runner, adjust)

    def watched(self, watch: TraitWatch) -> Trial:
        """Run eager with the watch on the function's own operators, and on none of the harness's."""
        fn = self.runner.fn
        if isinstance(fn, RemoteFunction):
            watch.traits = fn.traits
            return self.trial()

        def watched_fn(*args: Any, **kwargs: Any) -> Any:
            with watch:
                return fn(*args, **kwargs)

        runner = PassRunner(self.inputs, watched_fn, self.runner.pass_name)
        return replace(self, runner=runner).trial(mode=nullcontext())

    def trial_of(self, runner: PassRunner, adjust: Callable[[], object] = lambda: None) -> Trial:
        def start() -> None:
            (self.load or self.inputs.restore)()
            self.inputs.draw_incoming_gradients(self.gradient_seed)
            if self.random_state:
                self.inputs.set_random_state(self.random_state)
            adjust()

        return run_trial(runner, self.written, start, once=self.once)

    @contextmanager
    def from_snapshot(self) -> Iterator["Reference"]:
        """Hold the starting values in a snapshot, for trials that change the inputs' dtype or move their values."""
        if self.load:
            self.load()
            with self.inputs.starting_from_here():
                yield replace(self, load=None)
        else:
            yield self
            self.inputs.restore()
