"""An operator with no model: one row in, one row out."""

import re
from typing import Any

from dataflow_qa import Operator, Rejected


class GlossaryTagger(Operator):
    """Keeps the chunks that use a term of your glossary, and lists those terms."""

    def __init__(self, terms: list[str]) -> None:
        self.pattern = re.compile("|".join(map(re.escape, terms)), re.IGNORECASE)

    def process(self, row: dict[str, Any], input_key: str = "cleaned", output_key: str = "terms") -> dict[str, Any]:
        if not (found := self.pattern.findall(row[input_key])):
            raise Rejected("no glossary term")
        return {**row, output_key: sorted({term.lower() for term in found})}
