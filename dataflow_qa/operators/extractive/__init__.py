"""Pairs whose answer is a span of the text."""
