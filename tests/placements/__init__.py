"""Tight clusters, and whether meshplan foresees how far a rollout gets on each.

`generator` writes the cases from `scene`, `themes` and `situations`. `cluster` builds one on a real
server, with `neighbours` and `events`. `trial` records its rollout, with what `survey`, `replies`
and `outcomes` read, and `comparison` holds meshplan to a recording.
"""
