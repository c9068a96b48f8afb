"""How readings arise from the truth: a file per model."""
