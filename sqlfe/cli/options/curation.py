"""The options that choose the columns of a saved feature set or predictor."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import sqlfe
from sqlfe.cli.options.groups import Repeated, listed, pairs
from sqlfe.errors import TaskError

if TYPE_CHECKING:
    from sqlfe import FeatureSet

Saved = Annotated[
    Path, Argument(metavar="FEATURES", help="A features.json or predictor.json, or its folder.")
]


def load_saved(path: Path) -> "FeatureSet":
    path = path.expanduser()
    inside = [file for name in ("features.json", "predictor.json") if (file := path / name).is_file()]
    if len(inside) > 1:
        raise TaskError(f"{path} holds both features.json and predictor.json. Name the one you mean.")
    return sqlfe.load(inside[0] if inside else path)


@dataclass(frozen=True)
class Curation:
    """The options take effect in this order."""

    contributions: Annotated[
        bool, Option("--contributions", help="For a predictor: add each variable's share of the score.")
    ] = False
    keep: Annotated[Repeated, Option(metavar="NAME,...", help="Keep only these features.")] = None
    drop: Annotated[Repeated, Option(metavar="NAME,...", help="Leave these features out.")] = None
    best: Annotated[int | None, Option(metavar="N", min=1, help="Keep only the N best of the rest.")] = None
    rename: Annotated[Repeated, Option(metavar="OLD=NEW", help="Rename a feature.")] = None
    recode: Annotated[
        str | None,
        Option(metavar="METHOD", help="part, label, dummies, information, rank, standard or minmax."),
    ] = None

    def load(self, path: Path) -> "FeatureSet":
        """The chosen features. Those of a predictor are its predictions."""
        features = load_saved(path)
        if features.findings.model:
            features = sqlfe.Predictor(features).outputs(contributions=self.contributions)
        elif self.contributions:
            raise TaskError(f"{path} holds no predictor, which --contributions needs. Run `sqlfe fit`.")
        if kept := _names(self.keep, features):
            features = features.keep(kept)
        if dropped := _names(self.drop, features):
            features = features.drop(dropped)
        if self.best:
            features = features.keep(features.names[: self.best])
        if renamed := pairs("--rename", self.rename):
            features = features.rename(renamed)
        return features.recode(self.recode) if self.recode else features


def _names(values: Repeated, features: "FeatureSet") -> list[str]:
    """A value lists names with commas, unless it is itself a name."""
    each = ([value] if value in features.formulas else listed([value]) for value in values or ())
    return [name for names in each for name in names or ()]
