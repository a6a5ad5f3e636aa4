"""Logic chains from troubleshooting manuals."""
