"""Optional dependencies."""

from importlib.util import find_spec

from dataflow_qa.errors import DataflowError


class MissingExtra(DataflowError):
    pass


def require_extra(extra: str, *modules: str, purpose: str) -> None:
    """Call before importing `modules`, so that their absence is one line and not a traceback."""
    if any(find_spec(module) is None for module in modules):
        raise MissingExtra(
            f'{purpose} needs the "{extra}" extra. In your dataflow-qa clone, run: pip install ".[{extra}]"'
        )
