"""The tasks that boundaries have named."""

from dataclasses import dataclass, field

import msgspec

from streamcl.errors import BadInput, UnknownTask, brief
from streamcl.numerics.arrays import State
from streamcl.schema.limits import TASKS_MAX, checked_name, require_within

AUTO = "auto"
LISTED_MAX = 20  # Task names in one message.


@dataclass
class Tasks:
    names: list[str] = field(default_factory=lambda: ["default"])
    taught: list[bool] = field(default_factory=lambda: [False])
    """A task that was left before its first sample stays hidden, but its late labels are taken."""
    current: int = 0
    started: bool = False
    """The current task has been taught since its boundary, so the next one closes it."""

    @property
    def name(self) -> str:
        return self.names[self.current]

    def known(self) -> list[int]:
        return [task for task, taught in enumerate(self.taught) if taught or task == self.current]

    def find(self, name: str | None) -> int:
        if name is None:
            return self.current
        for task in self.known():
            if self.names[task] == name:
                return task
        known = [brief(self.names[task]) for task in self.known()]
        listed = ", ".join(known[:LISTED_MAX]) + ", ..." * (len(known) > LISTED_MAX)
        raise UnknownTask(
            f"there is no task {brief(name)}; the known tasks are {listed}, "
            "and a boundary begins a new one"
        )

    def check_known(self, name: str | None) -> None:
        if name != AUTO:
            self.find(name)

    def check_new(self, name: object) -> str:
        if not isinstance(name, str) or name in ("", AUTO):
            raise BadInput(
                f"a task cannot be named {brief(name)}; use a string other than '' and {AUTO!r}"
            )
        if name not in self.names:
            require_within(len(self.names) + 1, TASKS_MAX, "tasks", "resume a known one")
        return checked_name(name, "task")

    def note_sample(self, task: int) -> None:
        self.taught[task] = True
        self.started |= task == self.current

    def switch(self, name: str) -> None:
        if name not in self.names:
            self.names.append(name)
            self.taught.append(False)
        self.current, self.started = self.names.index(name), False

    def state(self) -> State:
        return {
            "names": list(self.names),
            "taught": list(self.taught),
            "current": self.current,
            "started": self.started,
        }

    @classmethod
    def from_state(cls, state: State) -> "Tasks":
        parts = state["names"], state["taught"], state["current"], state["started"]
        tasks = cls(*msgspec.convert(parts, tuple[list[str], list[bool], int, bool]))
        tasks.find(tasks.names[tasks.current])
        return tasks
