"""The stages from two admitted jobs to a `Plan`, and from plans to one conclusion.

`job.py` plans one job, `roster.py` keeps what other jobs can see of it, and `mesh.py` runs the
rules across the roster. A job that is planned alone is a roster of one. `gate.py` sets findings
aside and concludes. Nothing here is masked yet; `reply/` writes the result and masks it.
"""
