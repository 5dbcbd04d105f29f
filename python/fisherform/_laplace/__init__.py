"""The Laplace approximation about a fitted network."""
