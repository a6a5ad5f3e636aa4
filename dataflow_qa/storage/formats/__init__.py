"""Files of rows. Each format's module has `read(path, expected)` and `write(rows, file)`."""

from collections.abc import Collection, Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import BinaryIO

from dataflow_qa.errors import DataflowError, UsageError
from dataflow_qa.storage.rows import Row

STEP_FORMATS = ("jsonl", "json", "csv", "parquet")
ROW_FILES = {
    ".jsonl": "json_lines",
    ".ndjson": "json_lines",
    ".json": "json_array",
    ".csv": "delimited",
    ".tsv": "delimited",
    ".parquet": "parquet",
}


def read_rows(path: Path, expected: Collection[str] = ()) -> Iterator[Row]:
    if path.suffix.lower() not in ROW_FILES:
        raise UsageError(
            f"{path} is not a file of rows ({', '.join(ROW_FILES)}). "
            "To read a document, name it in a row, or pass it to KnowledgeExtractor as raw_file."
        )
    if not path.is_file():
        raise DataflowError(f"{path} does not exist.")
    rows: Iterator[Row] = import_module(f"{__name__}.{ROW_FILES[path.suffix.lower()]}").read(path, expected)
    return rows


def write_rows(rows: Iterable[Row], file: BinaryIO, suffix: str) -> None:
    import_module(f"{__name__}.{ROW_FILES[suffix]}").write(rows, file)
