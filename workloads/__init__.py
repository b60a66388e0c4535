"""The built-in workloads, written just as a user writes one."""

from profharness.workloads.rotary import rope as rope

SUITES: dict[str, list[str]] = {}
