"""A naive Bayes model as formulas: a score for each class, and the predictions that follow from them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from sqlfe.features.divisions import by_part, part_number, titled
from sqlfe.features.recoding import root_namer, suffixed
from sqlfe.features.records import Feature, Model, Term
from sqlfe.formula.context import Context
from sqlfe.formula.names import safe_stem
from sqlfe.formula.nodes import Choice, Node, call, constant

STAGE = "prediction"


class Predictions:
    """`variables` are features with a term. `classes` is empty for regression."""

    def __init__(
        self, context: Context, variables: Sequence[Feature], model: Model, classes: Sequence[str]
    ) -> None:
        self._context, self._model, self._classes = context, model, classes
        self._terms = {variable: variable.term for variable in variables if variable.term}
        self._labels = classes or [f"interval {number + 1}" for number in range(len(model.baseline))]

    def features(self, contributions: bool) -> tuple[Feature, ...]:
        """The prediction, each class's probability, then what explains them."""
        namer = root_namer(self._context)
        columns = [(safe_stem(f"predicted_{self._context.target}"), self.prediction)]
        for label, probability in zip(self._classes, self.probabilities, strict=True):
            columns.append((safe_stem(f"probability_{label}".replace("-", "_minus_")), probability))
        if contributions:
            columns += self._explanations()
        return tuple(Feature(namer.fresh(name), formula, STAGE) for name, formula in columns)

    @cached_property
    def prediction(self) -> Node:
        target = self._context.target
        if not self._classes:
            pairs = zip(self._odds, self._model.means, strict=True)
            mean = call("Share", _sum([call("Times", odds, mean) for odds, mean in pairs]), self._total)
            return _named(mean, f"Predicted({target})", f"the expected value of {target}")
        fields = self._context.schema.table(self._context.root).fields
        is_number = any(f.name == target and f.storage.is_quantity for f in fields)
        best = self._of_best([constant(float(label) if is_number else label) for label in self._classes])
        return _named(best, f"Predicted({target})", f"the likeliest class of {target}")

    @cached_property
    def probabilities(self) -> list[Node]:
        smoothing, target = self._model.smoothing, self._context.target
        floor, scale = smoothing / len(self._labels) / (1 + smoothing), 1 / (1 + smoothing)
        return [
            _named(
                call("Plus", call("Times", call("Share", odds, self._total), scale), floor),
                f"Probability({label})",
                f"the probability that {target} is {label}",
            )
            for label, odds in zip(self._classes, self._odds, strict=False)
        ]

    @cached_property
    def _scores(self) -> list[Node]:
        scores = []
        for position, (label, baseline) in enumerate(zip(self._labels, self._model.baseline, strict=True)):
            terms = [terms[position] for terms in self._by_class.values() if position in terms]
            # Pick makes a double of a constant that stands alone.
            score = _sum([constant(baseline), *terms]) if terms else call("Pick", 1, baseline)
            scores.append(_named(score, f"Score({label})", f"the score of {label}"))
        return scores

    @cached_property
    def _by_class(self) -> dict[Feature, dict[int, Node]]:
        """What each variable adds to each class's score, where that is not always 0."""
        added = {}
        for variable, term in self._terms.items():
            columns = {j: column for j, column in enumerate(zip(*term.scores, strict=True)) if any(column)}
            part = part_number(variable)
            added[variable] = {
                j: by_part(variable, column) if len(columns) == 1 else call("Pick", part, *column)
                for j, column in columns.items()
            }
        return added

    @cached_property
    def _top(self) -> Node:
        top = call("Highest", *self._scores) if len(self._scores) > 1 else self._scores[0]
        return _named(top, "TopScore", "the highest score")

    @cached_property
    def _odds(self) -> list[Node]:
        return [
            _named(call("Odds", score, self._top), f"Odds({label})", f"the odds of {label}")
            for label, score in zip(self._labels, self._scores, strict=True)
        ]

    @cached_property
    def _total(self) -> Node:
        return _named(_sum(self._odds), "TotalOdds", "the sum of the odds")

    def _of_best(self, values: Sequence[Node]) -> Node:
        """The value that belongs to the class with the top score. Of equals, the first."""
        tests = tuple(call("Equals", score, self._top) for score in self._scores[:-1])
        return Choice(tests, tuple(values[:-1]), values[-1])

    def _explanations(self) -> Iterator[tuple[str, Node]]:
        if len(self._classes) == 2:
            subject = f"the log-odds of {self._classes[1]}"
            yield "score", self._scores[1]
            yield (
                "baseline",
                _named(call("Pick", 1, self._model.baseline[1]), "Baseline", f"{subject} on average"),
            )
        elif self._classes:
            subject = "the score of the likeliest class"
            baseline = self._of_best([constant(value) for value in self._model.baseline])
            yield "score", self._top
            yield "baseline", _named(baseline, "Baseline", f"{subject} on average")
        else:
            subject = "the mean target, on its own,"
        for variable, term in self._terms.items():
            value = self._contribution(variable, term)
            named = titled(value, "Contribution", f"what is added to {subject} by", variable)
            yield suffixed(variable.name, "contribution"), named

    def _contribution(self, variable: Feature, term: Term) -> Node:
        if not self._classes:
            # A mean is no sum of terms, so each variable is shown against the prior.
            prior = self._mean([0] * len(self._labels))
            return by_part(variable, [self._mean(scores) - prior for scores in term.scores])
        added = [self._by_class[variable].get(j, constant(0)) for j in range(len(self._classes))]
        return added[1] if len(added) == 2 else self._of_best(added)

    def _mean(self, added: Sequence[float]) -> float:
        scores = [baseline + more for baseline, more in zip(self._model.baseline, added, strict=True)]
        odds = [math.exp(score - max(scores)) for score in scores]
        return sum(share * mean for share, mean in zip(odds, self._model.means, strict=True)) / sum(odds)


def _named(value: Node, notation: str, words: str) -> Node:
    return call("Named", value, notation, words)


def _sum(terms: Sequence[Node]) -> Node:
    """Pairwise, as engines refuse a long chain of additions."""
    half = len(terms) // 2
    return call("Plus", _sum(terms[:half]), _sum(terms[half:])) if half else terms[0]
