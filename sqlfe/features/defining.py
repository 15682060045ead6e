"""Features that are written by hand, under the same rules as those that are found."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from sqlfe import limits
from sqlfe.errors import FormulaError, LimitError, SchemaError, TaskError
from sqlfe.features import requirements
from sqlfe.features.records import Feature
from sqlfe.formula import timing
from sqlfe.formula.context import Context
from sqlfe.formula.names import MAX_NAME_BYTES
from sqlfe.formula.nodes import Node, walk
from sqlfe.formula.printing import notation
from sqlfe.notation.reading import parse
from sqlfe.paths.graph import JoinGraph
from sqlfe.paths.scopes import Scope
from sqlfe.question import Question
from sqlfe.sources.catalog import match
from sqlfe.warehouse import Warehouse

STAGE = "defined"
_MOST_SHOWN = 5


def defined(
    wh: Warehouse, question: Question, texts: Mapping[str, str], earlier: Sequence[Feature] = ()
) -> tuple[Feature, ...]:
    """A feature for each name and formula. A formula may use the `earlier` ones, and those before it."""
    if not isinstance(texts, Mapping):
        raise TaskError(
            f'`features` must map names to formulas, such as {{"n": "Count(orders)"}}, not {texts!r}.'
        )
    limits.check(limits.WRITTEN_FEATURES, len(texts), "The set")
    known = {feature.name: feature.formula for feature in earlier}
    # Printing a formula is what lets its references be found.
    for node in walk(known.values()):
        notation(node)
    guarded, unguarded = (
        Scope(JoinGraph(wh, context, question.excluded), context.root)
        for context in (question.context, timing.unguarded(question.context))
    )
    features, mistakes = [], []
    failed: set[str] = set()
    for name, text in texts.items():
        try:
            _check(name, text)
            known[name] = _formula(text, guarded, unguarded, known)
            features.append(Feature(name, known[name], STAGE))
        except LimitError as error:
            raise LimitError(f"Feature {name!r}: {error}") from None
        except (FormulaError, SchemaError) as error:
            # A formula that only builds on a faulty one has no mistake of its own.
            if not any(f"no column {other!r}" in str(error) for other in failed):
                mistakes.append(f"Feature {name!r}: {error}")
            failed.add(name)
            if len(mistakes) == _MOST_SHOWN:
                break
    mistakes += islice(_refusals(with_label(wh, question.context), features), _MOST_SHOWN - len(mistakes))
    if mistakes:
        raise FormulaError("\n".join(mistakes))
    return tuple(features)


def with_label(wh: Warehouse, context: Context) -> Context:
    """Without a target, the one that `make_labels` or the configuration file names is guarded."""
    made, asked = wh.configuration.labels, wh.configuration.discover
    named = [(made.name, made.target)] if made else []
    named += [(asked.table or context.root, asked.target)] if asked and asked.target else []
    target = next((target for table, target in named if match(table, [context.root])), None)
    if context.target is not None or target is None:
        return context
    return replace(context, target=match(target, wh.columns(context.root)) or target)


def _check(name: object, text: object) -> None:
    if not isinstance(name, str) or not isinstance(text, str):
        raise FormulaError(f"A name and its formula must both be text, not {name!r} and {text!r}.")
    if len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise FormulaError(
            f"Some engines cut a name short after {MAX_NAME_BYTES} bytes. Choose a shorter one."
        )


def _formula(text: str, guarded: Scope, unguarded: Scope, known: Mapping[str, Node]) -> Node:
    try:
        return parse(text, guarded, known)
    except FormulaError as mistake:
        # No route leads to rows that are not known in time. If the text names such rows, say why.
        try:
            formula = parse(text, unguarded, known)
        except FormulaError:
            raise mistake from None
        try:
            requirements.reads(guarded.graph.context, [formula])
        except FormulaError as refusal:
            raise (mistake if str(refusal) in str(mistake) else refusal) from None
        raise


def _refusals(context: Context, features: Sequence[Feature]) -> Iterator[str]:
    """Why features cannot be computed in time. They are checked all at once unless some cannot."""
    try:
        requirements.reads(context, (feature.formula for feature in features))
    except (FormulaError, SchemaError) as error:
        if len(features) == 1:
            yield f"Feature {features[0].name!r}: {error}"
        else:
            yield from (refusal for feature in features for refusal in _refusals(context, [feature]))
