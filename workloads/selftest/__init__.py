"""The workloads of `profharness selftest`. They take the ordinary path, and no check knows of them."""
