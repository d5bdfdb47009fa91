"""Examples that run from the root of a clone, as in `python -m examples.bank`."""
