"""Client for meshplan."""
