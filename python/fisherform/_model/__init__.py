"""Networks, their inputs, and the tasks that they learn."""
