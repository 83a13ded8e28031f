"""Reads what `bastion-monitor --report` wrote."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

Event = dict[str, Any]

VIOLATION_STATUS = 159


@dataclass(frozen=True)
class Report:
    events: list[Event]

    @classmethod
    def read(cls, path: Path) -> Self:
        """An absent file is an empty report: the monitor may fail before it opens one."""
        lines = path.read_text().splitlines() if path.exists() else []
        return cls([json.loads(line) for line in lines])

    def named(self, event: str) -> list[Event]:
        return [each for each in self.events if each["event"] == event]

    @property
    def violations(self) -> list[Event]:
        return self.named("violation")

    @property
    def unverified(self) -> list[Event]:
        return self.named("unverified")

    @property
    def summary(self) -> Event:
        if not self.events or self.events[-1]["event"] != "summary":
            raise ValueError("the monitor's report does not end with a summary")
        return self.events[-1]

    @property
    def clean(self) -> bool:
        """Whether calls were checked, and every one of them verified."""
        summary = self.summary
        return bool(summary["checked"]) and not summary["violations"] and not summary["unverified"]
