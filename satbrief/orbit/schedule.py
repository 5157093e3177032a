"""Sharing one radio among stations. Times are whole seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

# Partial plans kept at each step. For a group of up to four chances, that is all of them.
_BEAM = 64


@dataclass(frozen=True, slots=True, order=True)
class Chance:
    """A span in which one window may be placed, as near to `best_s` as the others allow."""

    end_s: int
    start_s: int
    best_s: int
    station: str


@dataclass(frozen=True, slots=True)
class Turn:
    chance: Chance
    start_s: int
    length_s: int


@dataclass(frozen=True, slots=True)
class _Plan:
    turns: tuple[Turn, ...]
    total_s: int
    free_s: int
    left: tuple[Chance, ...]


def share_radio(chances: Sequence[Chance], limit_s: int) -> list[Turn]:
    """Return turns in order, at most one a chance and none overlapping, for the most time in all."""
    return [turn for group in _overlapping(chances) for turn in _centred(_best_order(group, limit_s))]


def _overlapping(chances: Sequence[Chance]) -> list[list[Chance]]:
    groups: list[list[Chance]] = []
    end_s = 0
    for chance in sorted(chances, key=lambda chance: chance.start_s):
        if not groups or chance.start_s >= end_s:
            groups.append([])
            end_s = chance.end_s
        groups[-1].append(chance)
        end_s = max(end_s, chance.end_s)
    return groups


def _best_order(group: list[Chance], limit_s: int) -> tuple[Turn, ...]:
    """Search the orders of service. In a given order it is best to start each turn early and to use all of it."""
    best = _Plan((), 0, group[0].start_s, tuple(sorted(group)))
    plans = [best]
    while plans:
        longer = [plan for shorter in plans for plan in _extended(shorter, limit_s)]
        # Of equal totals the first wins, which has the fewest changes of station.
        best = max([best, *longer], key=lambda plan: plan.total_s)
        distinct: dict[tuple[int, tuple[int, ...]], _Plan] = {}
        for plan in sorted(longer, key=lambda plan: plan.free_s - plan.total_s):
            distinct.setdefault((plan.free_s, tuple(map(id, plan.left))), plan)
        plans = [plan for plan in distinct.values() if plan.left][:_BEAM]
    return best.turns


def _extended(plan: _Plan, limit_s: int) -> Iterator[_Plan]:
    # Waiting for a chance is pointless if another turn could finish in the meantime.
    first_end_s = min(min(max(chance.start_s, plan.free_s) + limit_s, chance.end_s) for chance in plan.left)
    for chance in plan.left:
        if chance.start_s < first_end_s:
            start_s = max(chance.start_s, plan.free_s)
            end_s = min(start_s + limit_s, chance.end_s)
            left = tuple(other for other in plan.left if other is not chance and other.end_s > end_s)
            turn = Turn(chance, start_s, end_s - start_s)
            yield _Plan((*plan.turns, turn), plan.total_s + turn.length_s, end_s, left)


def _centred(turns: tuple[Turn, ...]) -> list[Turn]:
    """Delay each turn towards its best time, as far as the later ones have room."""
    placed: list[Turn] = []
    for turn in reversed(turns):
        end_s = min(turn.chance.end_s, placed[-1].start_s) if placed else turn.chance.end_s
        start_s = min(max(turn.chance.best_s - turn.length_s // 2, turn.start_s), end_s - turn.length_s)
        placed.append(Turn(turn.chance, start_s, turn.length_s))
    return placed[::-1]
