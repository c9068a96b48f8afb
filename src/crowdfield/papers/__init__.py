"""The papers' experiments, and simulators."""
