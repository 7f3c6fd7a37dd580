"""Share many members of a compiled run among a CPU's cores.

XLA gives the small, batched operations of a `vmap` about one core. So equal groups of members call
one compiled program from several threads.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from jaxrl_book.agents.base import Agent
from jaxrl_book.backend import platform
from jaxrl_book.backend.cores import cores
from jaxrl_book.backend.devices import Devices
from jaxrl_book.runners.base import Fill, Report, Runner, Saved, Snapshot
from jaxrl_book.runners.compiled.offline import OfflineRounds
from jaxrl_book.runners.compiled.rounds import Rounds
from jaxrl_book.runners.compiled.runner import CompiledRunner

_FITS_CACHE = 8  # members


def compiled_runner(
    rounds: Rounds | OfflineRounds,
    agents: Sequence[Agent],
    seeds: Sequence[int],
    devices: Devices,
    metrics: list[str],
) -> Runner:
    """An accelerator takes all the members under one `vmap`."""
    members = len(agents)
    size = group_size(members, cores()) if platform.is_cpu() else members
    first = CompiledRunner(rounds, agents[:size], seeds[:size], devices, metrics)
    others = [
        first.twin(agents[i : i + size], seeds[i : i + size]) for i in range(size, members, size)
    ]
    return GroupedRunner([first, *others]) if others else first


def group_size(members: int, threads: int) -> int:
    """The largest that fits the cache, divides `members` and leaves no thread idle."""
    most = max(1, min(_FITS_CACHE, members // threads))
    return max(size for size in range(1, most + 1) if members % size == 0)


class GroupedRunner(Runner):
    def __init__(self, groups: Sequence[CompiledRunner]) -> None:
        self._groups, self._size = groups, groups[0].members
        self.steps_per_round, self.metric_names = groups[0].steps_per_round, groups[0].metric_names
        self._pool, self._is_compiled = ThreadPoolExecutor(cores()), False

    def advance(self, rounds: int, deadline: float) -> list[Report]:
        each = self._pool.map if self._is_compiled else map  # or every thread would compile
        reports = list(each(lambda group: group.advance(rounds, deadline), self._groups))
        self._is_compiled = True
        return [report for of_group in reports for report in of_group]

    def snapshot(self, member: int) -> Snapshot:
        return self._groups[member // self._size].snapshot(member % self._size)

    def restore(self, saved: Sequence[Saved], fill: Fill) -> None:
        for index, group in enumerate(self._groups):
            group.restore(saved[index * self._size : (index + 1) * self._size], fill)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        for group in self._groups:
            group.close()
