"""Weighs the harm of an update. Each rule is a small pure function, and `catalog` gathers them."""
