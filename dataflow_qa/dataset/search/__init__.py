"""Finding the pairs of a run that are nearest to a question."""

from dataflow_qa.dataset.search.faq import FAQSearch, Hit

__all__ = ["FAQSearch", "Hit"]
