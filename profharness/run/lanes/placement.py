"""Where a run's workers go: one device, several GPUs or a cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from profharness.model.errors import UsageError
from profharness.model.protocol.messages import DeviceQuery
from profharness.model.request.spec import CaseSpec, Request
from profharness.model.stored.run import Machine, Run
from profharness.run.lanes import Backend, WorkerOptions
from profharness.run.lanes.first_worker import FirstWorker
from profharness.run.lanes.gpus import find_devices, lane_on, parse_gpus
from profharness.run.lanes.local import LocalLane
from profharness.run.lanes.ray.cluster import check_address, ray_backend
from profharness.run.planning import plan, unpack_plan


@dataclass(frozen=True)
class Placement:
    """The user's choice of `--gpus` or `--ray`. With neither, there is one lane on this machine."""

    gpus: DeviceQuery | None
    ray: str | None

    @staticmethod
    def from_flags(
        device: str,
        gpus: str | int | Iterable[int] | None,
        ray: str | None,
        *,
        keep_report: bool,
        dram: bool,
        counters: bool = False,
    ) -> "Placement":
        """Parse the flags, and refuse those that do not go together."""
        if gpus is not None and device not in ("auto", "cuda"):
            raise UsageError(f"--gpus does not go with --device {device}: give one or the other")
        if ray is not None:
            clashes = {
                "--gpus: it uses every GPU of the cluster": gpus is not None,
                f"--device {device}: choose from auto, cpu and cuda": device not in ("auto", "cpu", "cuda"),
                "--keep-report: a raw report holds its node's secrets, and never leaves it": keep_report,
                "--dram, which counts on this machine": dram,
                "--counters, which counts on this machine": counters,
            }
            for clash in filter(clashes.get, clashes):
                raise UsageError(f"--ray does not go with {clash}")
            check_address(ray)
        return Placement(None if gpus is None else parse_gpus(gpus), ray)

    def plan_here(self, request: Request, timeout_s: float) -> tuple[Machine, list[CaseSpec], list[str]]:
        """Plan on this machine. Return the machine, the cases, and the GPUs that `--gpus` chose."""
        devices = find_devices(self.gpus) if self.gpus else []
        device = devices[0] if devices else "auto" if self.ray else request.device
        return *plan(request.model_copy(update={"device": device}), timeout_s), devices

    @contextmanager
    def open_backend(
        self, request: Request, options: WorkerOptions, earlier: Run | None, meanwhile: Callable[[], object]
    ) -> Iterator[Backend]:
        """Plan the cases and set up the lanes. A cluster is held until the block ends.

        `meanwhile` is called before any case is measured, and if possible while the first worker imports torch.
        """
        if not (self.ray or self.gpus or earlier):
            with closing(FirstWorker(request, options)) as first:
                meanwhile()
                answer = first.plan()
                machine, specs = unpack_plan(answer) if answer else plan(request, options.timeout_s, options.workspace)
                lane = LocalLane(machine.device, machine.device, options, first_workers=[first])
                yield Backend(options.with_tracer_version(machine), specs, [lane])
            return
        meanwhile()
        if self.ray:
            with ray_backend(self.ray, request, options, earlier) as backend:
                yield backend
            return
        machine, specs, devices = self.plan_here(request, options.timeout_s)
        # A resumed run goes on where it began, unless it is told a device.
        device = earlier.machine.device if earlier and request.device in ("auto", "cuda") else machine.device
        lanes = [lane_on(gpu, options) for gpu in devices] or [LocalLane(device, device, options)]
        yield Backend(options.with_tracer_version(machine), specs, lanes)
