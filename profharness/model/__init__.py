"""The records that every other part shares: workloads, the stored format, traces and findings."""
