"""Random lookups and policies, and whether meshplan foresees what a real client does with them.

`generator` writes the cases, `trial` records what the client does with them, and `comparison`
holds live plans to a recording.
"""
