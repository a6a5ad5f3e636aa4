"""Cutting retrieved passages down to what matters."""
