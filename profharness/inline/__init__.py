"""Measuring inside the user's own process: `do_bench` and the pytest plugin."""
