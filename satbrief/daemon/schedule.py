"""Which window comes next, and how much of it has been spent."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from satbrief.daemon.board import Board
from satbrief.orbit.elements import Elements, UnusableElementsError, check_elements
from satbrief.orbit.windows import Window, plan_windows

_PLAN = timedelta(hours=24)
_REPLAN_AFTER = timedelta(hours=12)
_WINDOWS_REMEMBERED = 1000
_OLD_ELEMENTS_EVERY_S = 86_400


@dataclass(slots=True)
class Spending:
    """A window's row. Frames are written down before they are sent, so a restart cannot spend them again."""

    id: int
    frames: int


class Schedule:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._planned: tuple[Elements, datetime] | None = None
        self._windows: list[Window] = []
        self._last_closed: Window | None = None

    def next_window(self) -> Window | None:
        """Return the window that is open, or else the next one, leaving out any that is already spent."""
        now, elements = self._board.time.moment(), self._board.controls.elements
        if (
            not self._planned
            or self._planned[0] != elements
            or not timedelta(0) <= now - self._planned[1] < _REPLAN_AFTER
        ):
            self._planned, self._windows = (elements, now), self._plan(elements, now)
        while self._windows and (self._windows[0].closes <= now or self._is_over(self._windows[0])):
            del self._windows[0]
        return self._windows[0] if self._windows else None

    def open(self, window: Window) -> Spending:
        """Return what is already spent of a window, which is nothing unless the daemon restarted during it."""
        db = self._board.db
        if row := self._row(window):
            return Spending(*row[:2])
        spending = Spending(db.total("windows") + 1, 0)
        with self._board.unless_disk_full(), db.transaction():
            db.add("windows")
            span = window.opens.timestamp(), window.closes.timestamp()
            db.execute("INSERT OR REPLACE INTO windows VALUES (?, ?, ?, 0, 0)", (spending.id, *span))
            db.execute("DELETE FROM windows WHERE id <= ?", (spending.id - _WINDOWS_REMEMBERED,))
        return spending

    def reserve(self, spending: Spending, frames: int) -> None:
        spending.frames += frames
        with self._board.unless_disk_full(), self._board.db.transaction():
            self._board.db.execute("UPDATE windows SET frames = ? WHERE id = ?", (spending.frames, spending.id))
            self._board.time.stamp()

    def close(self, window: Window, spending: Spending) -> None:
        self._last_closed = window
        with self._board.unless_disk_full():
            self._board.db.execute("UPDATE windows SET over = 1 WHERE id = ?", (spending.id,))

    def _is_over(self, window: Window) -> bool:
        row = self._row(window)
        return window == self._last_closed or bool(row and row[2])

    def _row(self, window: Window) -> tuple[int, int, int] | None:
        """A window is known by overlap, not by its start, which moves with the elements."""
        row: tuple[int, int, int] | None = self._board.db.execute(
            "SELECT id, frames, over FROM windows WHERE opens_s < ? - 1 AND closes_s > ? + 1 ORDER BY id DESC",
            (window.closes.timestamp(), window.opens.timestamp()),
        ).fetchone()
        return row

    def _plan(self, elements: Elements, now: datetime) -> list[Window]:
        link = self._board.settings.link
        if link.always_in_view:
            first = int(now.timestamp() // link.window_s)
            numbers = range(first, first + int(_PLAN.total_seconds() / link.window_s))
            return [Window("bench", datetime.fromtimestamp(n * link.window_s, UTC), link.window_s) for n in numbers]
        try:
            warning = check_elements(elements, now)
        except UnusableElementsError as error:
            warning = str(error)
        if warning:
            self._board.alert("elements", warning, _OLD_ELEMENTS_EVERY_S)
        return plan_windows(elements, self._board.mission.stations, now, now + _PLAN, link.window_s)
