from typing import Any

from dataflow_qa import Operator, Rejected


class DropShortQuestions(Operator):
    """Rejects pairs whose question is too short to mean much."""

    def __init__(self, min_characters: int = 12) -> None:
        self.min_characters = min_characters

    # Return a row, or yield several. Concurrency, step files and rejected.jsonl are taken care of.
    def process(self, row: dict[str, Any], input_key: str = "question") -> dict[str, Any]:
        if len(row[input_key]) < self.min_characters:
            raise Rejected("question too short")
        return row
