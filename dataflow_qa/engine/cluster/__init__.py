"""Running row operators on Ray Data."""
