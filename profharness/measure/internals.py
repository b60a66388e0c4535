"""Every private name of torch and Triton that profharness relies on.

These can change in any release, so they stand in one file, and each has a test. Dynamo, Inductor and Triton take
seconds to import, so they are looked up only if someone else has imported them.
"""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
from torch.utils._pytree import tree_leaves as tree_leaves
from torch.utils._pytree import tree_map_only as tree_map_only

from profharness.measure.import_hook import after_import

INDUCTOR_LOGGERS = ("torch._inductor", "torch._inductor.cudagraph_utils.__perf_hints")
"""In torch 2.7, the reasons for skipping CUDA graphs go to the second, which passes nothing on."""


class LightDispatchMode(TorchDispatchMode):
    """A dispatch mode whose first use does not import Dynamo. Use it within `without_compiling`."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


class OperatorSchema(NamedTuple):
    name: str
    arguments: tuple[str, ...] = ()
    mutated: tuple[str, ...] = ()
    is_view: bool = False
    is_elementwise: bool = False
    """It is pointwise, or a reduction."""
    is_composite: bool = False
    """It only calls other operators."""
    returns_tensors: bool = True
    is_query: bool = False
    """It only describes a tensor, as the size of a tensor subclass does."""


_FLEX_ATTENTION = {
    "flex_attention": "score_mod block_mask scale options buffers mask_buffers",
    "flex_attention_backward": "out lse grad_out grad_lse forward joint block_mask scale options buffers mask_buffers",
}
"""The arguments that follow the query, the key and the value."""


@cache
def operator_schema(operator: Any) -> OperatorSchema:
    """Describe an operator that a dispatch mode is given. A higher-order one has no schema to read."""
    if not isinstance(operator, torch._ops.OpOverload):
        rest = _FLEX_ATTENTION.get(operator.name())
        return OperatorSchema(operator.name(), ("query", "key", "value", *rest.split()) if rest else ())
    schema, tags = operator._schema, {tag.name for tag in operator.tags}
    functional = getattr(torch.ops.aten, schema.name.removeprefix("aten::").removesuffix("_"), None)
    if operator.namespace == "aten" and functional:  # the in-place and `out=` forms often lack the tags
        tags |= {tag.name for form in functional.overloads() for tag in getattr(functional, form).tags} & {"pointwise"}
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    is_dispatched = torch._C._dispatch_has_kernel(operator.name())
    is_composite = (
        is_dispatched
        and has_kernel("CompositeImplicitAutograd")
        and not any(map(has_kernel, ("CPU", "CUDA", "CompositeExplicitAutograd")))
    )
    returns_tensors = not schema.returns or any("Tensor" in str(result.type) for result in schema.returns)
    return OperatorSchema(
        schema.name,
        tuple(argument.name for argument in schema.arguments),
        tuple(argument.name for argument in schema.arguments if argument.alias_info and argument.alias_info.is_write),
        is_view=operator.is_view or "inplace_view" in tags,
        is_elementwise=bool(tags & {"pointwise", "reduction"}),
        is_composite=is_composite,
        returns_tensors=returns_tensors,
        is_query=not returns_tensors and (is_composite or not is_dispatched),
    )


def flex_attention_mask(arguments: Mapping[str, Any]) -> Tensor:
    """Return which scores a call of flex attention keeps, for each batch, head, query and key."""
    from torch.nn.attention.flex_attention import create_mask  # it imports Dynamo, as such a call already has

    query, keeps, buffers = arguments["query"], arguments["block_mask"][-1], arguments.get("mask_buffers", ())
    sizes = query.size(0), query.size(1), query.size(2), arguments["key"].size(2)
    return create_mask(lambda batch, head, row, column: keeps(batch, head, row, column, *buffers), *sizes, query.device)


def run_composite(operator: Any, *args: Any, **kwargs: Any) -> Any:
    """Run a composite operator's body as eager does. torch's `decompose` would prefer a compiler's version of it."""
    return operator._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def run_kernel(operator: Any, device: torch.device, *args: Any, **kwargs: Any) -> Any:
    """Run an operator's kernel for a device, past any dispatch mode. A mode still sees what that kernel calls."""
    key = torch._C.DispatchKey.CUDA if device.type == "cuda" else torch._C.DispatchKey.CPU
    return operator.redispatch(torch._C.DispatchKeySet(key), *args, **kwargs)


def running_autograd_node() -> Any:
    """Return the node that this thread's backward pass is running, or None."""
    return torch._C._current_autograd_node()


def running_autograd_number() -> int | None:
    """Return the number of the node that this thread's backward pass is running."""
    node = running_autograd_node()
    return None if node is None else int(node._sequence_nr())


def newest_autograd_number() -> int:
    """Return the number of the node that this thread made last. An operator's node is made before its kernel runs."""
    return int(torch._C._autograd._get_sequence_nr()) - 1


def is_custom_node(node: Any) -> bool:
    """Return whether a node of an autograd graph is a `Function`'s, written in Python or in C++."""
    return isinstance(node, torch._C._FunctionBase) or "CppNode" in node.name()


def write_count(tensor: Tensor) -> int:
    """Return how often autograd has seen the tensor written in place."""
    return int(tensor._version)


def sparse_parts(tensor: Tensor) -> list[Tensor]:
    """Return the indices and values of a sparse tensor. The public methods refuse one that is not coalesced."""
    return [tensor._indices(), tensor._values()]


def plain_storage(tensor: Tensor) -> Tensor | None:
    """Return a plain view of a subclass's memory without running any of its code, or None if it has no memory."""
    with torch._C.DisableTorchFunctionSubclass(), torch._C._DisableTorchDispatch():
        if tensor.layout != torch.strided or not Tensor.data_ptr(tensor):
            return None
        view = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return view.set_(Tensor.untyped_storage(tensor), tensor.storage_offset(), tensor.shape, tensor.stride())


def around_backward(context: Callable[[Sequence[Any]], AbstractContextManager[object]]) -> Any:
    """Return a patch that runs each backward pass that sets `.grad`, however it is called, within `context(roots)`."""
    engine = torch.autograd._engine_run_backward  # type: ignore[attr-defined]

    def run(roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        with context(roots) if kwargs.get("accumulate_grad") else nullcontext():
            return engine(roots, *args, **kwargs)

    frames = torch._C._dynamo.eval_frame  # if a compiled function calls backward, Dynamo would compile `context` too
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(run.__code__, frames._FrameExecStrategy(skip, skip))
    return patch.object(torch.autograd, "_engine_run_backward", run)


def before_backward(listener: Callable[[Sequence[Any]], object]) -> Any:
    return around_backward(lambda roots: nullcontext(listener(roots)))


def private_settings() -> dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]:
    """Return the getter and the setter of each setting that has no public pair, by the name that users know."""
    pairs = {
        "torch.autograd.set_multithreading_enabled": ("_is_multithreading_enabled", "_set_multithreading_enabled"),
        "torch.backends.nnpack.set_flags": ("_get_nnpack_enabled", "_set_nnpack_enabled"),
        "torch.cuda.set_sync_debug_mode": ("_cuda_get_sync_debug_mode", "_cuda_set_sync_debug_mode"),
        "torch.jit.optimized_execution": ("_get_graph_executor_optimize", "_set_graph_executor_optimize"),
        "torch.sparse.check_sparse_tensor_invariants": (
            "_check_sparse_tensor_invariants",
            "_set_check_sparse_tensor_invariants",
        ),
        "torch.utils.deterministic.fill_uninitialized_memory": (
            "_get_deterministic_fill_uninitialized_memory",
            "_set_deterministic_fill_uninitialized_memory",
        ),
        "forward-mode gradients": ("_is_fwd_grad_enabled", "_set_fwd_grad_enabled"),
        "enforcement of gradients' layouts": (
            "_is_grad_layout_enforcement_enabled",
            "_set_grad_layout_enforcement_enabled",
        ),
        "overriding of a stale capture stream": (
            "_override_stale_capture_stream",
            "_set_override_stale_capture_stream",
        ),
        "cuBLASLt for grouped matmuls": ("_get_cublaslt_prefer_grouped_gemm", "_set_cublaslt_prefer_grouped_gemm"),
        "torch's kernels that are compiled ahead of time": ("_get_native_aot_enabled", "_set_native_aot_enabled"),
        "masking of torch's kernels that are compiled ahead of time": (
            "_get_native_aot_unconditional_masked",
            "_set_native_aot_unconditional_masked",
        ),
        "replay of views": ("_is_view_replay_enabled", "_set_view_replay_enabled"),
        "reduced precision in the CPU's float16 sums": (
            "_get_cpu_allow_fp16_reduced_precision_reduction",
            "_set_cpu_allow_fp16_reduced_precision_reduction",
        ),
    }
    return {
        name: (getattr(torch._C, getter), getattr(torch._C, setter))
        for name, (getter, setter) in pairs.items()
        if hasattr(torch._C, getter) and hasattr(torch._C, setter)
    }


def modes_and_hooks() -> list[object]:
    """Return what else changes how every operator or module runs: modes, global hooks and the like."""
    hooks = {name: len(value) for name, value in vars(torch.nn.modules.module).items() if name.endswith("_hooks")}
    newer = ("_get_sm_carveout_experimental", "_get_fa3_sdp_enabled", "_get_fa4_sdp_enabled")
    return [
        hooks,
        torch._C._len_torch_dispatch_stack(),
        torch._C._len_torch_function_stack(),
        torch._C._is_torch_function_enabled(),
        torch._C._get_default_device(),  # `set_default_tensor_type` moves it
        *(getattr(torch._C, name)() for name in newer if hasattr(torch._C, name)),
    ]


def _dynamo_counters() -> Any:
    return getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})


def dynamo_compilations() -> int:
    """Return a count that rises whenever Dynamo compiles, or tries to."""
    counters = _dynamo_counters()
    return int(counters["frames"]["total"] + counters["stats"]["unique_graphs"]) if counters else 0


def dynamo_totals() -> tuple[int, int, int]:
    """Return Dynamo's graphs, its graph breaks, and how often it has hit its recompile limit."""
    counters = _dynamo_counters()
    if not counters:
        return 0, 0, 0
    refusals: Counter[str] = counters["unimplemented"]
    limit_hits = sum(count for reason, count in refusals.items() if "limit" in reason.partition("\n")[0])
    return counters["stats"]["unique_graphs"], sum(counters["graph_break"].values()), limit_hits


def compiler_stance() -> str:
    """Return what `torch.compiler.set_stance` last set."""
    eval_frame = sys.modules.get("torch._dynamo.eval_frame")
    return str(eval_frame._stance.stance) if eval_frame else "default"


def compiler_configs() -> str:
    """Return the settings of Dynamo, Inductor and AOTAutograd that differ from their defaults, as source code."""
    modules = (sys.modules.get(f"torch.{name}.config") for name in ("_dynamo", "_inductor", "_functorch"))
    return "".join(module.codegen_config() for module in modules if module)


def wrap_compilers(compiling: Callable[[Any], Any], timing: Callable[[Any], Any]) -> None:
    """Wrap Triton's compiler, and Inductor's timer of CPU kernels, as soon as anything has imported them."""

    def wrap_triton(triton: Any) -> None:
        triton.compile = triton.compiler.compile = compiling(triton.compiler.compile)

    def wrap_inductor(module: Any) -> None:
        module.benchmarker.benchmark_cpu = timing(module.benchmarker.benchmark_cpu)

    after_import("triton", wrap_triton)
    after_import("torch._inductor.runtime.benchmarking", wrap_inductor)


def has_dynamo() -> bool:
    return "torch._dynamo" in sys.modules


@contextmanager
def before_compiling(listener: Callable[[], None]) -> Iterator[None]:
    """Call `listener` before Dynamo compiles a frame, or a backward graph is compiled. This imports Dynamo."""
    from torch._dynamo.callback import callback_handler

    def announce(*details: Any) -> None:
        if not any(detail.callback_trigger.name == "CUDAGRAPH_RECORDING" for detail in details):
            listener()

    callback_handler.register_start_callback(announce)
    try:
        yield
    finally:
        with suppress(ValueError):  # `torch.compiler.reset` has removed it
            callback_handler.remove_start_callback(announce)


def import_dynamo() -> None:
    """Import Dynamo, as the first use of a dispatch mode does. Unlike Inductor, it does not start CUDA's driver."""
    import torch._dynamo  # noqa: F401


def import_inductor() -> None:
    import torch._inductor.graph  # noqa: F401


def compile_without_a_pool() -> None:
    """Have Inductor compile in its own process, whether or not it has been imported."""
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if settings := sys.modules.get("torch._inductor.config"):
        settings.compile_threads = 1  # type: ignore[attr-defined]


def try_vector_instructions() -> None:
    """Have Inductor try the CPU's sets of vector instructions side by side. It keeps the answers.

    Its first compilation would try them in turn, each with a build and a process that imports torch.
    """
    from concurrent.futures import ThreadPoolExecutor

    from torch._inductor.cpu_vec_isa import supported_vec_isa_list, x86_isa_checker

    flags = set(x86_isa_checker())
    with ThreadPoolExecutor() as pool:
        list(pool.map(bool, [isa for isa in supported_vec_isa_list if flags.issuperset(str(isa).split())]))


def has_triton() -> bool:
    from torch.utils._triton import has_triton

    return has_triton()


def disable_lazy_graph_modules() -> None:
    """Make Dynamo hand its back end a finished graph module. Import Inductor first."""
    if hasattr(torch._dynamo.config, "use_lazy_graph_module"):
        torch._dynamo.config.use_lazy_graph_module = False


def on_generated_code(listener: Callable[[str], None]) -> AbstractContextManager[object]:
    """Return a patch that gives `listener` each module of code that Inductor generates or takes from its cache."""
    graph = sys.modules.get("torch._inductor.graph")
    return patch.object(graph.GraphLowering, "save_output_code", staticmethod(listener)) if graph else nullcontext()


def on_compiled_call(listener: Callable[[str, list[Any]], None]) -> AbstractContextManager[object]:
    """Return a patch that gives `listener` the source and the inputs of each call of code from Inductor."""
    output_code = sys.modules.get("torch._inductor.output_code")
    if output_code is None:
        return nullcontext()
    call = output_code.CompiledFxGraph.__call__

    def announced(graph: Any, inputs: list[Any]) -> Any:
        listener(graph.source_code, inputs)
        return call(graph, inputs)

    return patch.object(output_code.CompiledFxGraph, "__call__", announced)


def without_compiling() -> AbstractContextManager[object]:
    """Return a context in which compiled functions run as plain Python, and Dynamo does not see them."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def on_triton_launch(listener: Callable[[], None]) -> AbstractContextManager[object]:
    """Return a patch that calls `listener` whenever a Triton kernel is given its grid, as in `kernel[grid](...)`."""
    jit = sys.modules.get("triton.runtime.jit")
    if jit is None:
        return nullcontext()
    with_grid = jit.KernelInterface.__getitem__

    def announced(kernel: Any, grid: Any) -> Any:
        listener()
        return with_grid(kernel, grid)

    return patch.object(jit.KernelInterface, "__getitem__", announced)


def on_autotuner_trial(listener: Callable[[], None]) -> AbstractContextManager[object]:
    """Return a patch that calls `listener` whenever Triton's autotuner times a configuration."""
    autotuner = sys.modules.get("triton.runtime.autotuner")
    if autotuner is None:
        return nullcontext()
    time_configuration = autotuner.Autotuner._bench

    def counted(*args: Any, **kwargs: Any) -> Any:
        listener()
        return time_configuration(*args, **kwargs)

    return patch.object(autotuner.Autotuner, "_bench", counted)


def before_ninja(listener: Callable[[Path], None]) -> AbstractContextManager[object]:
    """Return a patch that calls `listener` with the file of each build of an extension, before ninja reads it."""
    module = import_module("torch.utils.cpp_extension")
    run_ninja = module._run_ninja_build

    def announced(build_directory: str, *args: Any, **kwargs: Any) -> None:
        listener(Path(build_directory, "build.ninja"))
        run_ninja(build_directory, *args, **kwargs)

    return patch.object(module, "_run_ninja_build", announced)


def is_sole_view(tensor: Tensor) -> bool:
    """Return whether no other tensor shares this one's memory, and whether torch allocated that memory for it."""
    storage = tensor.untyped_storage()
    return storage.resizable() and torch._C._storage_Use_Count(storage._cdata) == 2  # `storage` is the second


def active_modes() -> list[object]:
    """Return the function modes and the dispatch modes that see this thread's operators."""
    dispatch_modes = torch.utils._python_dispatch._get_current_dispatch_mode_stack()
    return [*torch.overrides._get_current_function_mode_stack(), *dispatch_modes]


def replaced_kernels() -> frozenset[str]:
    """Return ATen's kernels for real tensors that Python code has registered, such as `aten/equal/CPU`."""
    return _for_real_tensors(frozenset(torch.library._impls))


@lru_cache(maxsize=1)  # `score` asks before every call of the reference, and torch has thousands of its own
def _for_real_tensors(kernels: frozenset[str]) -> frozenset[str]:
    keys = ("/CPU", "/CUDA", "/Autograd", "/AutogradCPU", "/AutogradCUDA", "/CompositeExplicitAutograd")
    return frozenset(name for name in kernels if name.startswith("aten/") and name.endswith(keys))


def is_profiling() -> bool:
    """Return whether torch.profiler is recording in this thread."""
    return bool(torch._C._autograd._profiler_enabled())


def demangled(symbol: str) -> str:
    """Return a C++ symbol as it was written in the source. Any other name stays as it is."""
    return str(torch._C._demangle(symbol)) if symbol.startswith("_Z") else symbol


def tensors_in(value: object) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def ready_batches(iterator: Any) -> int | None:
    """Return how many batches the workers of a `DataLoader`'s iterator have ready, or None if that cannot be told."""
    try:
        # Those that came out of order have left the queue, and are no longer outstanding.
        return int(iterator._data_queue.qsize() + len(iterator._task_info) - iterator._tasks_outstanding)
    except (AttributeError, NotImplementedError):
        return None


def spin(cycles: int) -> None:
    """Keep the current stream busy for this many of the GPU's clock cycles."""
    torch.cuda._sleep(cycles)
