"""What a world could have held at one root row's cutoff, worked out from its tables alone."""

import random
from datetime import timedelta

from tests.interpreter import has_happened, plain_rows
from tests.worlds import arrow


class Past:
    """Tells apart the rows and cells that exist at the cutoff of root row `position`."""

    def __init__(self, world, position):
        self.world, self.schema, self.context = world, world.context.schema, world.context
        self.rows = {name: plain_rows(table) for name, table in world.tables.items()}
        self.own = self.rows[self.context.root][position]
        self.cutoff = self.own[self.context.cutoff]
        self.links = [
            r for r in self.schema.relationships if world.warehouse.is_unique(r.parent, r.parent_key)
        ]
        self.future = self._future_rows()
        self.references = {
            (id(child), name)
            for r in self.links
            for child, parent in self._pairs(r)
            if self.schema.table(r.parent).time and id(parent) in self.future and r.child != self.context.root
            for name in r.child_key
        }

    def snapshot(self):
        """The tables without later rows, and with NULL for whatever is filled in later."""
        return self._rewritten(lambda table, name: None, lambda table, row: [], blank=self.references)

    def with_another_future(self, seed):
        """The tables with other values in later rows and cells, and more later rows."""
        rng = random.Random(seed)

        def other_value(table, name):
            if self.schema.table(table).field(name).storage.is_time:
                return self.cutoff + timedelta(days=rng.choice([0, 1, 400]))
            return rng.choice(self.rows[table])[name]

        def other_rows(table, row):
            links = [r for r in self.schema.relationships if table in (r.parent, r.child)]
            fixed = {name for r in links for name in (r.parent_key if r.parent == table else r.child_key)}
            fixed |= {name for r in links if r.child == table for name in r.child_key} | {"row"}
            is_parent = table == self.context.root or any(r.parent == table for r in self.links)
            return [
                {name: value if name in fixed else other_value(table, name) for name, value in row.items()}
                for _ in range(1 if is_parent or not self.schema.table(table).time else 2)
            ]

        return self._rewritten(other_value, other_rows)

    def _rewritten(self, later_cell, later_row, blank=()):
        tables = {}
        for name, original in self.world.tables.items():
            rows = []
            for row in self.rows[name]:
                late = {column: later_cell(name, column) for column in self._later_cells(name, row)}
                late |= {column: None for column in row if (id(row), column) in blank}
                rows += later_row(name, row) if id(row) in self.future else [row | late]
            tables[name] = arrow({f.name: (f.type, [row[f.name] for row in rows]) for f in original.schema})
        return self.world.holding(tables)

    def _later_cells(self, table, row):
        context = self.context
        for field in self.schema.table(table).fields:
            if table == context.root and field.name == context.target:
                if row[context.cutoff] + timedelta(seconds=context.horizon_seconds or 1e9) > self.cutoff:
                    yield field.name
            elif (table, field.name) != (context.root, context.cutoff):
                time = field.known_at or (field.name if field.storage.is_time else None)
                if time and not self._happened(table, row, time):
                    yield field.name

    def _happened(self, table, row, time):
        return has_happened(row[time], self.schema.table(table).field(time).storage, self.cutoff)

    def _future_rows(self):
        """Dated rows that are still to come, and the undated ones that cannot exist without them."""
        future = {
            id(row)
            for table in self.schema.tables
            for row in self.rows[table.name]
            if table.time and row is not self.own and not self._happened(table.name, row, table.time)
        }
        named = {r: list(self._pairs(r)) for r in self.links}
        referred_to = {id(parent) for pairs in named.values() for _, parent in pairs}
        required = [
            (child, parent)
            for r, pairs in named.items()
            if self._follows_parent(r) and 2 * len(pairs) > len(self.rows[r.child])
            for child, parent in pairs
        ]
        following = set()
        for _ in self.schema.tables:
            following |= {id(child) for child, parent in required if id(parent) in future | following}
        # Random references can point ahead in time. A row that an existing one names must exist too.
        for _ in referred_to:
            gone = future | following
            following -= {id(p) for pairs in named.values() for c, p in pairs if id(c) not in gone}
            following &= {id(child) for child, parent in required if id(parent) in gone}
        return future | following

    def _follows_parent(self, r):
        return not self.schema.table(r.child).time and r.child not in (self.context.root, r.parent)

    def _pairs(self, r):
        parents = {tuple(row[name] for name in r.parent_key): row for row in self.rows[r.parent]}
        keyed = ((row, tuple(row[name] for name in r.child_key)) for row in self.rows[r.child])
        return ((row, parents[key]) for row, key in keyed if key in parents)
