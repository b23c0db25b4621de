"""Random jobs and edits, drawn from the schema, and their comparison with a real Nomad.

A draft is a job as plain dicts and lists, keyed by the schema's field names.
"""
