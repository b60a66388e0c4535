description: The sine of every element, judged by the problem's own check.
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
tests:
  - {size: 33, seed: 1}
benchmarks:
  - {size: 256, seed: 2}
