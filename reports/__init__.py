"""Judged results in; text, pages and exports out. Nothing here computes a verdict."""
