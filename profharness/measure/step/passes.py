"""The passes: what is done before a step, and what is timed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor

from profharness.measure.step.inputs import Inputs
from profharness.measure.step.own_weights import OwnWeights
from profharness.measure.step.tensors import attributes, graph_leaves, named_tensors
from profharness.model.errors import SetupError
from profharness.model.workload import Step


class StepRunner:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._result: Any = None

    def release(self) -> None:
        self._result = None

    def reset(self) -> None:
        self.release()
        if self._step.reset:
            self._step.reset()

    def step(self) -> None:
        self._result = self._step.fn()  # kept, so that freeing it is not timed


class PassRunner:
    """One pass of a `Call`. Every backward gets a forward of its own, so no graph is retained."""

    def __init__(
        self,
        inputs: Inputs,
        fn: Callable[..., Any],
        pass_name: str,
        begin: Callable[[], object] = lambda: None,
        own_weights: OwnWeights | None = None,
    ) -> None:
        self.own_weights = own_weights
        self.differentiated: list[str] = []
        self.inputs, self.fn, self.pass_name, self._begin = inputs, fn, pass_name, begin
        self.optimizer = inputs.call.optimizer if pass_name == "train" else None
        self.has_backward = pass_name in ("backward", "train")
        self.result: Any = None
        self.leaves = [tensor for tensor in inputs.named.values() if tensor.requires_grad and tensor.is_leaf]
        self._searched = False
        self._roots: tuple[list[Tensor], list[Tensor]] = [], []

    def release(self) -> None:
        self.result, self._roots = None, ([], [])
        for leaf in self.leaves:
            leaf.grad = None

    def reset(self, adjust: Callable[[], object] = lambda: None) -> None:
        """A probe's `adjust` comes after the user's reset, which might otherwise undo it."""
        self.release()
        self.reset_inputs()
        adjust()
        self.prime()

    def reset_inputs(self) -> None:
        self.inputs.state.put_back()
        if self.inputs.call.reset:
            with torch.no_grad():
                self.inputs.call.reset()

    def prime(self) -> None:
        self._begin()
        if self.pass_name == "backward":
            self._forward()

    def step(self) -> None:
        if self.pass_name != "backward":
            self._forward()
        if self.has_backward:
            self._backward()
        if self.optimizer:
            self._optimize()

    def phases(self) -> dict[str, Callable[[], object]]:
        """The parts of a training step."""
        passes = {"forward": self._forward, "backward": self._backward}
        return {**passes, **({"optimizer": self._optimize} if self.optimizer else {})}

    @contextmanager
    def without_optimizer(self) -> Iterator[None]:
        optimizer, self.optimizer = self.optimizer, None
        try:
            yield
        finally:
            self.optimizer = optimizer

    def ungraphed(self) -> "PassRunner":
        """The runner in which autograd can be watched."""
        return self

    def outputs(self) -> dict[str, Tensor]:
        return dict(named_tensors(self.result, "output"))

    def returned(self) -> dict[str, Tensor]:
        """Return the outputs, with Python's numbers and numpy's arrays among them as tensors."""
        found = dict(named_tensors(self.result, "output", numbers=True))
        held = (pair for suffix, item in attributes(self.result) for pair in named_tensors(item, f"output{suffix}"))
        return found or dict(held)  # the result may be an object of the user's own class

    def on(self, inputs: Inputs) -> "PassRunner":
        """Return the same pass of the same function, on other inputs."""
        return PassRunner(inputs, self.fn, self.pass_name, self._begin, self.own_weights)

    def gradients(self) -> dict[str, Tensor]:
        """Return each input's gradient, by the input's name."""
        if self.own_weights:
            self.own_weights.hand_over_gradients()
        leaves = {name: tensor for name, tensor in self.inputs.named.items() if self.has_backward and tensor.is_leaf}
        return {name: leaf.grad for name, leaf in leaves.items() if leaf.grad is not None}

    def _backward(self) -> None:
        torch.autograd.backward(*self._roots)

    def _optimize(self) -> None:
        assert self.optimizer
        if self.own_weights:
            self.own_weights.hand_over_gradients()
        self.optimizer.step()

    def _differentiable_outputs(self) -> dict[str, Tensor]:
        """Return the loss if the result has one, since a training loop differentiates nothing else."""
        outputs = {name: output for name, output in self.outputs().items() if output.requires_grad}
        loss = self.result.get("loss") if isinstance(self.result, Mapping) else getattr(self.result, "loss", None)
        name = next((name for name, output in outputs.items() if output is loss), self.inputs.loss_name)
        self.inputs.loss_name = name
        return {name: outputs[name]} if name in outputs else outputs

    def _forward(self) -> None:
        inputs = self.inputs
        dtype = inputs.call.autocast
        autocast = nullcontext() if dtype is None else torch.autocast(inputs.device.type, dtype)
        with torch.set_grad_enabled(self.pass_name != "inference"), autocast:
            self.result = self.fn(*inputs.args, **inputs.kwargs)
        if not self.has_backward:
            return
        roots = self._differentiable_outputs()
        if not roots:
            advice = (
                "some inputs require one, so the function or its executor cut the graph. Look for detach(), "
                "no_grad() and in-place operators, and compare with eager"
                if any(tensor.requires_grad for tensor in inputs.named.values())
                else "create the inputs with requires_grad=True"
            )
            raise SetupError(f"the {self.pass_name} pass needs an output that requires a gradient: {advice}")
        self.differentiated = list(roots)
        roots = {name: root.values() if root.is_nested else root for name, root in roots.items()}
        self._roots = list(roots.values()), [inputs.incoming_gradient(*root) for root in roots.items()]
        if not self._searched:  # the function may reach leaves that are not among its visible inputs
            self.leaves = list({id(leaf): leaf for leaf in self.leaves + graph_leaves(roots.values())}.values())
            self._searched = True


Runner = StepRunner | PassRunner
