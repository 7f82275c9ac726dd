"""Errors for uses of the models that would write, or would give a wrong answer in silence."""
