"""Turns replies into text for people. It reads nothing but the replies."""
