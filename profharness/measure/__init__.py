"""Everything that imports torch. It runs in processes of its own, and records without judging."""
