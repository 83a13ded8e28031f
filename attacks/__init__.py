"""Corruption scenarios, played on victims that they start themselves."""
