"""Questions that need more than one fact."""
