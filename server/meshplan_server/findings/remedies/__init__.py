"""The one place where advice is weighed against the hazards of all that it touches.

Rules, the runbook and the audit say what they need, and take the words and commands from here.
"""
