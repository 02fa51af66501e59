"""Turns the log into text that can be searched, and answers what plugins ask of it."""
