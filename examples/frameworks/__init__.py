"""The lines that connect an agent framework to an egress."""
