"""Choosing the source and the references among a table's named columns."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from mtgym.data.columns import Headings, heading
from mtgym.data.corpus import Languages
from mtgym.data.languages import language_code
from mtgym.data.prepare.inputs import Input
from mtgym.errors import MtgymError, require

ASK_FOR_COLUMNS = "Choose two with --columns SOURCE TARGET"


@dataclass(frozen=True)
class Wanted:
    """What to take from each file."""

    languages: Languages
    columns: tuple[str, str] | None = None

    def find(self, file: str, names: Sequence[str]) -> list[int] | None:
        """The source's column and then the references', or None if these names lack them."""
        names = [heading(name) for name in names]
        if self.columns:
            sources, targets = (_called(column, names) for column in self.columns)
        else:
            sources, targets = self._by_heading(names)
        if not (sources and targets):
            return None
        # ref1 and ref2 are two references. Of target and translation, one may be a machine's.
        kinds = {re.sub(r"[ _.-]?\d+$", "", names[index]) for index in targets}
        is_numbered = len(kinds) == 1 and len({names[index] for index in targets}) == len(targets)
        require(
            len(sources) == 1 and is_numbered and sources[0] not in targets,
            f"{file}: the columns {listed([names[i] for i in (*sources, *targets)])} could each "
            f"be meant. {ASK_FOR_COLUMNS}.",
        )
        return [*sources, *targets]

    def require_direction(self, file: Input, chosen: Sequence[str]) -> None:
        """In `en-de.csv`, the column `source` is hardly the German that de-en starts from."""
        names = [heading(name) for name in chosen]
        is_told = bool(self.columns) or Headings(self.languages).name_a_language(names)
        require(
            is_told or not file.is_reversed(self.languages),
            f"{file.name} is named for the opposite direction. Say which column is in "
            f"{self.languages[0]} and which in {self.languages[1]}, as in --columns "
            f"{shlex.join([names[1], names[0]])}.",
        )

    def missing(self, file: str, names: Sequence[str], advice: str = "") -> MtgymError:
        looked_for = (
            listed(self.columns)
            if self.columns
            else f"{listed(self.languages)}, nor 'source' and 'target'"
        )
        return MtgymError(
            f"{file}: found {listed(names)}, but not the columns {looked_for}. "
            f"{ASK_FOR_COLUMNS}{advice}."
        )

    def _by_heading(self, names: list[str]) -> tuple[list[int], list[int]]:
        headings = Headings(self.languages)
        sources = [i for i, name in enumerate(names) if headings.is_source(name)]
        targets = [i for i, name in enumerate(names) if headings.is_reference(name)]
        # Beside de and en, a column called source says where the pair came from.
        by_language = (
            [i for i in sources if headings.names_source(names[i])],
            [i for i in targets if headings.names_target(names[i])],
        )
        return by_language if all(by_language) else (sources, targets)


def describe_choice(names: Sequence[str], chosen: Sequence[int]) -> str:
    source, *targets = (names[index].strip() for index in chosen)
    others = [name.strip() for i, name in enumerate(names) if name.strip() and i not in chosen]
    left_out = f"; left out {listed(others)}" if others else ""
    return f"sources from {source!r}, references from {listed(targets)}{left_out}"


def listed(names: Sequence[str]) -> str:
    shown = [repr(name[:40]) for name in names[:12]] + ["more"] * (len(names) > 12)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or "nothing"


def _called(column: str, names: list[str]) -> list[int]:
    """A nested key answers to its last part too."""
    wanted, codes = language_code(column), [language_code(name) for name in names]
    exact = [i for i, code in enumerate(codes) if code == wanted]
    return exact or [i for i, code in enumerate(codes) if code.endswith(f".{wanted}")]
