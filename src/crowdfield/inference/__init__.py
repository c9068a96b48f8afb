"""The loop between observer models and solvers."""
