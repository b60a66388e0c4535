"""This folder goes first on an audited command's PYTHONPATH, so it must hold nothing else."""
