"""Nomad's own bugs that a job sets off, by subject. `known_bugs.py` has the rule that reports them.

Each bug is confirmed by the commit that fixed it. `docs/versions.md` lists those that were run too.
"""
