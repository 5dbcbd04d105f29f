"""The Fisher matrix as an operator."""
