"""Optimizers, and the runs that they make."""
