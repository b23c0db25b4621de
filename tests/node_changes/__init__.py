"""Clusters that lose or drain nodes, and whether meshplan foresees what becomes of their groups.

`generator` writes the cases from `site` and `needs`, `cluster` builds one on a real server, and
`change` drains or loses its nodes while `clients` plays them. `trial` records that, and
`comparison` holds meshplan to a recording, which `outcomes` reads.
"""
