"""Untimed experiments on a case that compare no results. Each returns one field of the evidence."""
