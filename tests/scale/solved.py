"""Random warehouses and formulas, with the values that the plain interpreter gives."""

from tests.formulas import close_to, feature_set
from tests.interpreter import interpret
from tests.random_formulas import random_formulas
from tests.worlds import random_world


def solved(seed):
    world = random_world(seed)
    features = feature_set(world.context, random_formulas(world, seed))
    columns = interpret(features.formulas.values(), world.context, world.tables)
    return world, features, dict(zip(features.names, map(close_to, columns), strict=True))
