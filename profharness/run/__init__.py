"""Planning, nsys, processes and the run folder. Nothing here imports torch."""
