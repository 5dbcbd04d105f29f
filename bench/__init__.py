"""Benchmarks: each figure is a ratio of times measured side by side in one run."""
