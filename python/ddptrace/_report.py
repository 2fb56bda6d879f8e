"""report(), and its result as tables and as a page in a notebook."""

from __future__ import annotations

import html
import io
import json
import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ddptrace._program import run_program

if TYPE_CHECKING:
    import pandas

# These come from `--format csv`.
CSV_TABLES = ("steps", "collectives")
FRAME_HEIGHT_PX = 900


class Report(dict[str, Any]):
    """The JSON report. In a notebook it shows as the HTML report."""

    def __init__(self, fields: dict[str, Any], arguments: Sequence[str]) -> None:
        super().__init__(fields)
        self._arguments = arguments

    def table(self, name: str) -> pandas.DataFrame:
        """`steps`, `collectives`, or a list of the report such as `ranks` or `findings`.

        The first two read the input again. Needs pandas 2.
        """
        import pandas

        if name in CSV_TABLES:
            text = run_program([*self._arguments, "--format=csv", f"--table={name}"])
            # A group may be named "0" or "NA".
            return pandas.read_csv(
                io.StringIO(text),
                dtype={"group": "string", "ranks": "string"},
                dtype_backend="numpy_nullable",
                keep_default_na=False,
                na_values=[""],
            )
        rows = self.get(name)
        if not is_table(rows):
            filled = [key for key, value in self.items() if value and is_table(value)]
            names = ", ".join([*CSV_TABLES, *filled])
            raise ValueError(f"no table is named {name!r}; there are {names}")
        flat = [flatten(row) for row in self[name]]
        keys = dict.fromkeys(key for row in flat for key in row)
        return pandas.DataFrame({key: column([row.get(key) for row in flat]) for key in keys})

    def html(self) -> str:
        """The HTML report, as one self-contained page. Reads the input again."""
        return run_program([*self._arguments, "--format=html"])

    def _repr_html_(self) -> str:
        # The frame keeps the page's scripts and style apart from the notebook's.
        return (
            f'<iframe sandbox="allow-scripts" title="ddptrace report" width="100%" '
            f'height="{FRAME_HEIGHT_PX}" style="border:0" srcdoc="{html.escape(self.html())}">'
            "</iframe>"
        )


def is_table(rows: object) -> bool:
    return isinstance(rows, list) and all(isinstance(row, dict) for row in rows)


def column(values: list[Any]) -> Any:
    """pandas would by itself make floats of integers beside a None, and round long times."""
    import pandas

    if any(isinstance(value, list) for value in values):
        return pandas.Series(values, dtype=object)
    return pandas.array(values)


def flatten(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"clock": {"source": x}} gives {"clock.source": x}."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat


def report(
    *paths: str | os.PathLike[str],
    steps: tuple[int, int] | None = None,
    last: str | None = None,
    run: str | None = None,
    hang_after: str | None = None,
    comm_kernels: Iterable[str] = (),
    threads: int | None = None,
) -> Report:
    """Runs `ddptrace report` on files or folders. The keywords are its options.

    Raises ddptrace.Error if the program fails. Each of its warnings is also a UserWarning.
    """
    kernels = [comm_kernels] if isinstance(comm_kernels, str) else comm_kernels
    options = [
        ("steps", None if steps is None else "{}:{}".format(*steps)),
        ("last", last),
        ("run", run),
        ("hang-after", hang_after),
        ("threads", threads),
        *(("comm-kernel", name) for name in kernels),
    ]
    arguments = ["report", "--no-mpi"]
    arguments += [f"--{name}={value}" for name, value in options if value is not None]
    # Absolute, so that none is taken for an option, and table() works after a chdir.
    arguments += [os.path.join(os.getcwd(), os.path.expanduser(path)) for path in paths]
    result = Report(json.loads(run_program([*arguments, "--format=json"])), arguments)
    for warning in result["warnings"]:
        warnings.warn(warning, stacklevel=2)
    return result
