"""Answers the lookups of jobs from names, metadata and policies. It never asks for a value."""
