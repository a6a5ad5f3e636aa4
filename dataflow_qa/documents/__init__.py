"""Turning files and URLs into Markdown: one reader a format."""
