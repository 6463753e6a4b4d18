"""Figures and checks as text, as JSON and as pictures."""
