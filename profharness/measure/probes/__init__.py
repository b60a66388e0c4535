"""Untimed experiments on a case, one to a file. Each returns a piece of evidence."""
