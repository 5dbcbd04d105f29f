"""The experiments of the two papers, for `fisherform reproduce`."""
