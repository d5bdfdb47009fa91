"""A clinic, in which channels decide which agent may read a health record."""
