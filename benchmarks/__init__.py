"""Application recipes, workloads and measurements."""
