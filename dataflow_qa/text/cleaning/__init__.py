"""Cleaning text without changing a fact: by rule, and by guarded edits."""
