"""The LLM interface, its back ends, the reply cache and the budget."""
