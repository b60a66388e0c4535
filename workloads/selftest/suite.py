"""All of the self-test's workloads in one module, because a worker measures the cases of only one."""

from profharness.workloads.selftest.cheats import *  # noqa: F403
from profharness.workloads.selftest.conditions import *  # noqa: F403
from profharness.workloads.selftest.faults import *  # noqa: F403
from profharness.workloads.selftest.honest import *  # noqa: F403
from profharness.workloads.selftest.lookalikes import *  # noqa: F403
from profharness.workloads.selftest.memory import *  # noqa: F403
from profharness.workloads.selftest.shortcuts import *  # noqa: F403
