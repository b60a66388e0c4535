"""Each private name of torch and Triton still does what profharness takes it to do."""

import re
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import profharness
from profharness.measure import internals
from profharness.measure.environment.compile_watch import CompileWatch
from profharness.measure.timing.blocker import kernel_source
from profharness.model.protocol import nvtx_names


def test_no_other_file_of_the_harness_names_a_private_part_of_torch_or_triton():
    package = Path(profharness.__file__).parent
    files = [file for folder in ("measure", "inline") for file in (package / folder).rglob("*.py")]
    private = re.compile(r"\b(torch|triton)(\.\w+)*\._[a-zA-Z]|\._version\b")
    assert [file.name for file in files if private.search(file.read_text())] == ["internals.py"]


def test_the_blockers_source_is_found_and_has_both_kernels():
    entries = re.findall(r"\.entry (\w+)", kernel_source().decode())
    assert entries == [nvtx_names.BLOCKER_KERNEL, nvtx_names.MARKER_KERNEL]


def test_a_write_is_counted():
    tensor = torch.ones(2)
    before = internals.write_count(tensor)
    assert internals.write_count(tensor.neg_()) == before + 1


def test_an_uncoalesced_tensor_gives_its_parts():
    tensor = torch.sparse_coo_tensor([[0, 0]], [1.0, 2.0], (3,), check_invariants=True)
    assert [part.tolist() for part in internals.sparse_parts(tensor)] == [[[0, 0]], [1.0, 2.0]]


def test_only_a_backward_pass_that_sets_gradients_is_announced():
    leaf, heard = torch.ones((), requires_grad=True), []
    with internals.before_backward(heard.append):
        torch.autograd.grad(leaf * 2, leaf)
        (leaf * 3).backward()
    assert [root.item() for (root,) in heard] == [3]


@pytest.mark.slow
def test_dynamo_does_not_compile_what_listens_to_a_backward_pass():
    leaf, heard = torch.ones((), requires_grad=True), []
    with internals.before_backward(lambda _: heard.append(torch.compiler.is_compiling())):
        torch.compile(lambda: (leaf * 3).backward(), backend="eager")()
    assert heard == [False]


def test_the_tree_functions_and_the_dispatch_mode_see_tensors():
    seen = []

    class Watching(internals.TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(func)
            return func(*args, **(kwargs or {}))

    tree = {"a": [torch.ones(()), 5]}
    with Watching():
        negated = internals.tree_map_only(torch.Tensor, torch.neg, tree)
    assert internals.tree_leaves(negated) == [-1, 5]
    assert seen == [torch.ops.aten.neg.default]


def test_dynamos_graphs_breaks_and_limit_are_counted():
    def broken(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y.cos()

    def counted(action):
        before = internals.dynamo_totals()
        action()
        return [new - old for old, new in zip(before, internals.dynamo_totals(), strict=True)]

    compilations = internals.dynamo_compilations()
    assert counted(lambda: torch.compile(broken, backend="eager")(torch.ones(2))) == [2, 1, 0]
    assert internals.dynamo_compilations() > compilations
    specialised = torch.compile(lambda x, text: x + len(text), backend="eager")
    assert counted(lambda: [specialised(torch.ones(2), "a" * length) for length in range(10)]) == [8, 0, 1]


def test_the_compilers_stance_and_settings_are_read():
    internals.import_inductor()
    with torch.compiler.set_stance("force_eager"):
        assert internals.compiler_stance() == "force_eager"
    assert internals.compiler_stance() == "default"
    with torch._inductor.config.patch(max_autotune=True):
        assert "max_autotune = True" in internals.compiler_configs()


@pytest.mark.skipif(torch.__version__ < "2.12", reason="Dynamo has this setting from torch 2.12 on")
def test_lazy_graph_modules_can_be_turned_off():
    internals.import_inductor()
    with torch._dynamo.config.patch(use_lazy_graph_module=True):
        internals.disable_lazy_graph_modules()
        assert torch._dynamo.config.use_lazy_graph_module is False


def test_inductors_code_is_heard_and_its_cuda_graph_messages_reach_its_logger():
    from torch._inductor.cudagraph_utils import log_cudagraph_skip_and_bump_counter

    internals.import_inductor()
    code = []
    with internals.on_generated_code(code.append):
        torch.compile(lambda x: x @ x)(torch.ones(4, 4))  # a library call, so no C++ is compiled
    assert "extern_kernels.mm" in code[0]
    with (watch := CompileWatch()).watching():
        log_cudagraph_skip_and_bump_counter("skipping cudagraphs due to a test")
    assert watch.messages == ["skipping cudagraphs due to a test"]


def test_the_vector_instructions_that_inductor_would_try_are_tried(monkeypatch):
    from torch._inductor import cpu_vec_isa

    tried = []
    for kind in map(type, cpu_vec_isa.supported_vec_isa_list):
        monkeypatch.setattr(kind, "__bool__", lambda isa: bool(tried.append(str(isa))))
    internals.try_vector_instructions()
    ours, tried[:] = set(tried), []
    cpu_vec_isa.valid_vec_isa_list.__wrapped__()
    assert ours == set(tried)


def test_triton_is_usable_just_where_there_is_a_gpu():
    assert internals.has_triton() == torch.cuda.is_available()


def test_an_autotuners_trial_is_heard():
    autotuner = pytest.importorskip("triton.runtime.autotuner")
    tuner, trials = SimpleNamespace(nargs={}, do_bench=lambda call, quantiles: [1.0]), []
    with internals.on_autotuner_trial(lambda: trials.append(1)):
        assert autotuner.Autotuner._bench(tuner, config=autotuner.Config({})) == [1.0]
    assert trials == [1]


def test_a_listener_hears_before_dynamo_compiles_and_not_when_compiled_code_runs():
    heard, compiled = [], torch.compile(lambda x: x.sin() + 3, backend="eager")
    with internals.before_compiling(lambda: heard.append("compiling")):
        for _ in range(2):
            compiled(torch.ones(2))
    assert heard == ["compiling"]


def test_active_modes_and_replaced_kernels_are_seen():
    with torch.overrides.BaseTorchFunctionMode() as function_mode, internals.LightDispatchMode() as dispatch_mode:
        assert internals.active_modes() == [function_mode, dispatch_mode]
    before = internals.replaced_kernels()
    library = torch.library.Library("aten", "IMPL")
    library.impl("equal", lambda *_: True, "AutogradCUDA")
    assert internals.replaced_kernels() - before == {"aten/equal/AutogradCUDA"}
    library._destroy()


def test_only_a_mangled_name_is_demangled():
    assert [internals.demangled(name) for name in ("_Z3addPfi", "f")] == ["add(float*, int)", "f"]


def test_a_profiler_at_work_is_noticed():
    with torch.autograd.profiler.profile():
        assert internals.is_profiling()
    assert not internals.is_profiling()


def test_the_batches_that_a_loaders_workers_have_ready_are_counted():
    iterator = iter(torch.utils.data.DataLoader(range(5), num_workers=1, prefetch_factor=3))
    for expected in (3, 3, 3, 2, 1, 0):
        deadline = time.monotonic() + 30
        while internals.ready_batches(iterator) != expected and time.monotonic() < deadline:
            time.sleep(0.005)
        assert internals.ready_batches(iterator) == expected
        next(iterator, None)


def test_the_gpu_is_kept_busy_for_a_number_of_cycles(monkeypatch):
    asked = []
    monkeypatch.setattr(torch._C, "_cuda_sleep", asked.append, raising=False)
    internals.spin(7)
    assert asked == [7]
