"""What `report` returns."""

from __future__ import annotations

from typing import Any, Dict


class Report(Dict[str, Any]):
    """The figures of a process, by the keys of the JSON report. As text, it is their summary."""

    def __init__(self, figures: dict[str, Any], summary: str) -> None:
        super().__init__(figures)
        self._summary = summary.rstrip()

    def __repr__(self) -> str:
        return self._summary
