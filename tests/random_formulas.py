"""Random formulas along the routes that a search may take."""

import random
from copy import copy

from msgspec.structs import replace

from sqlfe.formula.nodes import Aggregate, Choice, Column, Cutoff, Learned, Recency, RootValue, call, constant
from sqlfe.formula.operator import Kind
from tests.worlds import TEXTS

NUMBER, CATEGORY = Kind.NUMBER, Kind.CATEGORY


def random_formulas(world, seed, count=12):
    """Up to `count` different numbers and categories for the root of a `tests.worlds.World`."""
    writer = Writer(random.Random(seed), world.root)
    kinds = (NUMBER, NUMBER, NUMBER, CATEGORY)
    return list(dict.fromkeys(writer.value(world.root, kinds[n % 4], 3, nest=0.8) for n in range(count)))


def random_histories(world, seed, count=24):
    """Aggregates over the dated rows that the root sees, most of them within some span of time."""
    writer = Writer(random.Random(seed), world.root)
    dated = [child for child in world.root.children if child.scope.clock and writer.has_cutoff]
    if not dated:
        return []
    return list(dict.fromkeys(writer.history(*writer.rng.choice(dated)) for _ in range(count)))


class Writer:
    def __init__(self, rng, root):
        self.rng, self.root, self.lookbacks = rng, root, copy(rng)
        self.has_cutoff = root.graph.context.cutoff is not None

    def value(self, scope, kind, depth, nest=0.4):
        rng = self.rng
        if depth and scope.children and rng.random() < nest:
            return self.aggregate(*rng.choice(scope.children), kind, depth - 1)
        shape = rng.random()
        if kind is NUMBER and shape < 0.25 and (times := scope.of_kind(Kind.TIME)):
            op = rng.choice(["Age", "Days", "YearDay", "WeekDay", "MonthDay", "Month", "DecimalTime"])
            if op != "Age":
                return call(op, rng.choice(times))
            if self.has_cutoff:
                return call(op, rng.choice(times), Cutoff())
        if depth and shape > 0.9:
            return Choice((self.test(scope, depth - 1),), *self.arms(scope, kind, depth - 1))
        if depth and shape > 0.82 and kind is NUMBER:
            keys = (*TEXTS[:4], *map(str, range(rng.choice([0, 40]))))
            key = self.value(scope, CATEGORY, depth - 1)
            return Learned("Rank", key, keys, tuple(n / 4 for n in range(len(keys))), -1.0, -2.0)
        return rng.choice(scope.of_kind(kind) + (scope.identifiers if kind is CATEGORY else []))

    def arms(self, scope, kind, depth):
        return (self.value(scope, kind, depth),), constant(0.5 if kind is NUMBER else "other")

    def history(self, route, scope):
        rng, age = self.rng, call("Age", scope.clock, Cutoff())
        formula = self.aggregate(route, scope, rng.choice([NUMBER] * 7 + [CATEGORY]), rng.choice([0, 0, 1]))
        if not isinstance(formula, Aggregate):
            return formula
        days = rng.choice([0.5, 1, 1.5, 2, 3, 1 / 3])
        spans = [(call(op, age, days),) for op in ("Within", "Within", "Within", "AtMost", "Above")]
        where = formula.where + rng.choice([(), (), (), (call("Between", age, days, 4),), *spans])
        # So short a half-life lets the older rows fade out.
        short = call("HalfLife", age, 0.01)
        fading = {call("HalfLife", age, 2): short} if rng.random() < 0.5 else {}
        return replace(formula, where=where, args=tuple(fading.get(arg, arg) for arg in formula.args))

    def aggregate(self, route, scope, kind, depth):
        rng = self.rng
        if self.has_cutoff and scope.clock and not scope.clock.via and self.lookbacks.random() < 0.3:
            route = (*route[:-1], replace(route[-1], days=self.lookbacks.choice([0.5, 1, 3, 7])))
        where = tuple(self.test(scope, depth) for _ in range(rng.choice([0, 0, 1, 1, 2])))
        x = self.value(scope, kind, depth)
        if kind is CATEGORY:
            shapes = {"Mode": (x,)}
        else:
            shapes = dict.fromkeys(("Mean", "StdDev", "Median", "Min", "Max", "Sum"), (x,))
            shapes |= {"Count": (), "Share": (), "CountDistinct": (self.value(scope, CATEGORY, depth),)}
        if scope.clock is not None:
            shapes["Latest"] = x, Recency(scope.clock)
        if scope.clock is not None and kind is NUMBER and self.has_cutoff:
            age = call("Age", scope.clock, Cutoff())
            weight = call("HalfLife", age, 2)
            shapes |= dict.fromkeys(("SinceLast", "SinceFirst", "MeanGap"), (age,))
            shapes |= {"Slope": (x, age), "DecayedCount": (weight,)}
            shapes |= dict.fromkeys(("DecayedSum", "DecayedMean"), (x, weight))
        op = rng.choice(list(shapes))
        if op == "Share":
            return call(op, Aggregate("Count", (), route, where), Aggregate("Count", (), route))
        return Aggregate(op, shapes[op], route, where)

    def test(self, scope, depth):
        rng = self.rng
        if scope.path and scope.clock is not None and rng.random() < 0.35:
            tests = [call("LastRows", Recency(scope.clock), rng.randint(1, 3))]
            if self.has_cutoff:
                tests.append(call("Within", call("Age", scope.clock, Cutoff()), rng.choice([0.5, 1, 3])))
                tests.append(call("WithinMonths", scope.clock, Cutoff(), 1))
            return rng.choice(tests)
        kind = rng.choice([NUMBER, CATEGORY])
        x = self.value(scope, kind, depth)
        tests = [call("IsNull", x), call("NotNull", x)]
        if kind is CATEGORY:
            tests += [call("Equals", x, rng.choice(TEXTS))]
            tests += [call(op, x, *rng.sample(TEXTS, 3)) for op in ("In", "NotIn")]
        else:
            # Only stored numbers can sit exactly on a threshold: computed ones are subject to rounding.
            cut = 1 if isinstance(x, Column) else 1.0137
            tests += [call("AtMost", x, cut), call("Above", x, cut), call("Between", x, cut - 1, cut + 1.5)]
        if scope.path and isinstance(x, Column):
            own = rng.choice([v for v in self.root.of_kind(kind) if isinstance(v, Column)])
            tests += [call("Equals" if kind is CATEGORY else "Above", x, RootValue(own))] * 2
        return rng.choice(tests)
