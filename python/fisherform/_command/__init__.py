"""The `fisherform` command."""
