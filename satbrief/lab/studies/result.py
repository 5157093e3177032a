"""What every study gives."""

import json
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

Row = dict[str, str | int | float | None]


@dataclass(frozen=True, slots=True)
class Study:
    name: str
    tables: dict[str, list[Row]]
    """By title. The rows of a table share their keys."""
    figure: Figure
    verdict: str = ""

    def save(self, folder: Path) -> list[Path]:
        folder.mkdir(parents=True, exist_ok=True)
        data, plot = folder / f"{self.name}.json", folder / f"{self.name}.png"
        data.write_text(
            json.dumps({"study": self.name, "verdict": self.verdict, "tables": self.tables}, indent=1) + "\n"
        )
        self.figure.savefig(plot, dpi=110)
        return [data, plot]
