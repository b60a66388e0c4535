"""A tracer's file in, a `Trace` out. Nothing else in the package knows a table's name."""
