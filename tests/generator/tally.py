"""Adds up trials, and says whether they meet the goals."""

from collections import Counter
from collections.abc import Iterator, Sequence

from .trial import GRADES, Change, Trial

LEAST_SHARE_STOPPED = 0.85


class Tally:
    def __init__(self, trials: Sequence[Trial]) -> None:
        self.trials = trials
        self.changes = [change for trial in trials for change in trial.changes]
        self.misses = [change for change in self.changes if not change.stopped]
        self.kills = [f"{trial.program}: {trial.kill}" for trial in trials if trial.kill]
        self.errors = [f"{trial.program}: {error}" for trial in trials for error in trial.errors]
        self.untrue_grades = [str(miss) for miss in self.misses if miss.is_promised]

    @property
    def share_stopped(self) -> float:
        return 1 - len(self.misses) / len(self.changes) if self.changes else 0

    @property
    def passed(self) -> bool:
        failures = self.kills or self.errors or self.untrue_grades
        return not failures and self.share_stopped >= LEAST_SHARE_STOPPED

    def __str__(self) -> str:
        lines = [f"error: {each}" for each in self.errors]
        lines += [f"kill: {each}" for each in self.kills]
        lines += [f"untrue grade: {each}" for each in self.untrue_grades]
        return "\n".join([*lines, *self._misses_by_step(), *self._totals()])

    def _misses_by_step(self) -> Iterator[str]:
        """A step can lose a change that was made earlier, so it is counted both ways."""
        if not self.misses:
            return
        missed_in, made_in = _resting_in(self.misses), _resting_in(self.changes)
        missed_before, made_before = _passing(self.misses), _passing(self.changes)
        yield f"\n{'Misses by step':24}{'changed in it':>16}{'changed before it':>20}"
        for name, _ in (missed_in + missed_before).most_common():
            inside = f"{missed_in[name]} of {made_in[name]}"
            before = f"{missed_before[name]} of {made_before[name]}"
            yield f"{name:24}{inside:>16}{before:>20}"
        yield ""

    def _totals(self) -> Iterator[str]:
        grades = Counter(grade for trial in self.trials for grade in trial.grades.values())
        stopped = len(self.changes) - len(self.misses)
        early = sum(miss.precedes_input for miss in self.misses)
        yield f"Programs:       {len(self.trials)}"
        yield f"Grades:         {', '.join(f'{grades[each]} {each}' for each in GRADES)}"
        yield f"Errors:         {len(self.errors)}"
        yield f"Kills:          {len(self.kills)}"
        yield f"Untrue grades:  {len(self.untrue_grades)}"
        yield f"Missed:         {len(self.misses)} ({early} before a trip through the kernel)"
        yield (
            f"Stopped:        {stopped} of {len(self.changes)} changes, {self.share_stopped:.1%}"
            f" (must be at least {LEAST_SHARE_STOPPED:.0%})"
        )


def _resting_in(changes: Sequence[Change]) -> Counter[str]:
    return Counter(change.program.steps[change.place].name for change in changes)


def _passing(changes: Sequence[Change]) -> Counter[str]:
    return Counter(
        step.name for change in changes for step in change.program.steps[change.place + 1 :]
    )
