"""Random nested queries whose results have no ties. Each takes and gives the whole-number columns a, b and c."""

TABLES = ["r", "s", "t"]


class RandomQueries:
    def __init__(self, dice):
        self.dice, self.names = dice, 0

    def name(self):
        self.names += 1
        return f"x{self.names}"

    def column(self, table=""):
        return f"{table}{'.' if table else ''}{self.dice.choice('abc')}"

    def value(self, *tables):
        x, y = (self.column(self.dice.choice(tables or [""])) for _ in range(2))
        plain = [x] * 8
        return self.dice.choice(
            [
                *plain,
                f"{x} + {y}",
                f"{x} % 3",
                f"{x} // 2",
                f"coalesce({x}, {y})",
                f"coalesce({x}, 0)",
                f"nullif({x}, 1)",
            ]
        )

    def condition(self, *tables):
        x, y = self.value(*tables), self.value(*tables)
        return self.dice.choice(
            [f"{x} > 1", f"{x} <= {y}", f"{x} IS NULL", f"{x} IS NOT NULL", f"{x} = {y}", f"({x} < 3 OR {y} IS NULL)"]
        )

    def items(self, *values):
        values = self.dice.sample(values, 3)
        return ", ".join(
            f"({value})::INT AS {name}" if "(" in value else f"{value} AS {name}"
            for value, name in zip(values, "abc", strict=True)
        )

    def table(self, depth):
        """Gives an item of a FROM clause, and its alias."""
        name = self.name()
        is_leaf = depth <= 0 or self.dice.random() < 0.25
        return f"{self.dice.choice(TABLES) if is_leaf else '(' + self.query(depth) + ')'} {name}", name

    def query(self, depth):
        makers = [self.project, self.join, self.join, self.using, self.group, self.group, self.distinct, self.window]
        makers += [self.set_operation, self.subquery, self.subquery, self.common, self.limit, self.unnest]
        return self.dice.choice(makers)(depth - 1)

    def where(self, *tables):
        return f" WHERE {self.condition(*tables)}" if self.dice.random() < 0.3 else ""

    def project(self, depth):
        table, _ = self.table(depth)
        star = self.dice.choice(["*", "* REPLACE (a + 1 AS b)", "* EXCLUDE (c), b AS c", "a, a + 1 AS b, c"])
        items = self.dice.choice([star, self.items(*(self.value() for _ in range(3)))])
        return f"SELECT {items} FROM {table}{self.where()}"

    def join(self, depth):
        (left, x), (right, y) = self.table(depth), self.table(depth)
        one, other = self.column(x), self.column(y)
        on = self.dice.choice(
            [f"{one} = {other}"] * 5 + [f"{one} IS NOT DISTINCT FROM {other}", f"{one} = {other} + 1"]
        )
        on += self.dice.choice(["", "", f" AND {self.condition(x, y)}"])
        sort = self.dice.choice(["", "", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", ","])
        seen = [x] if sort in ("SEMI", "ANTI") else [x, y]
        first = f"coalesce({one}, {other})" if sort == "FULL" else one
        items = self.items(first, self.value(*seen), self.value(*seen))
        if sort == ",":
            return f"SELECT {items} FROM {left}, {right} WHERE {on}"
        return f"SELECT {items} FROM {left} {sort} JOIN {right} ON {on}{self.where(*seen)}"

    def using(self, depth):
        (left, x), (right, y) = self.table(depth), self.table(depth)
        sort = self.dice.choice(["", "LEFT", "RIGHT", "FULL"])
        items = self.dice.choice([f"a, {x}.b, {y}.c", f"{x}.a, {y}.a AS b, {y}.c", f"* EXCLUDE ({x}.b, {x}.c)"])
        if self.dice.random() < 0.2:
            return f"SELECT * FROM {left} NATURAL {sort} JOIN {right}"
        return f"SELECT {items} FROM {left} {sort} JOIN {right} USING (a)"

    def aggregate(self):
        x = self.value()
        calls = ["count(*)", f"count({x})", f"sum({x})", f"sum({x})", f"min({x})", f"max({x})", f"count(DISTINCT {x})"]
        calls += [f"sum({x}) FILTER (WHERE {self.condition()})", f"round(avg({x}) * 840 + 0.01)", f"bool_or({x} > 2)"]
        return self.dice.choice(calls) + self.dice.choice(["", "", "", "::INT % 5"])

    def group(self, depth):
        table, _ = self.table(depth)
        one, other = self.value(), self.column()
        having = self.dice.choice(["", "", " HAVING count(*) > 1", f" HAVING ({self.aggregate()})::INT IS NOT NULL"])
        x, y, z = (f"({self.aggregate()})::INT" for _ in range(3))
        forms = [
            f"{one} AS a, {x} AS b, {y} AS c FROM {table}{self.where()} GROUP BY {self.dice.choice(['1', 'ALL', one])}",
            f"{x} AS a, {other} AS b, {one} AS c FROM {table}{self.where()} GROUP BY ALL",
            f"{x} AS a, {y} AS b, {z} AS c FROM {table}{self.where()}{self.dice.choice(['', ' GROUP BY ' + other])}",
            f"a, b, {x} AS c FROM {table} GROUP BY {self.dice.choice(['ROLLUP (a, b)', 'a, ROLLUP (b)', 'a, b'])}",
        ]
        return f"SELECT {self.dice.choice(forms)}{having}"

    def distinct(self, depth):
        table, _ = self.table(depth)
        if self.dice.random() < 0.5:
            return f"SELECT DISTINCT {self.items(*(self.value() for _ in range(3)))} FROM {table}"
        key = self.column()
        return f"SELECT DISTINCT ON ({key}) * FROM {table} ORDER BY {key}, b DESC, a, c"

    def window(self, depth):
        table, _ = self.table(depth)
        partition = self.dice.choice([f"PARTITION BY {self.value()}"] * 3 + ["PARTITION BY a, b", ""])
        if self.dice.random() < 0.5:
            rank = f"row_number() OVER ({partition} ORDER BY b DESC, a, c)"
            return f"SELECT * FROM {table}{self.where()} QUALIFY {rank} <= {self.dice.randint(1, 2)}"
        call = self.dice.choice(["rank()", f"sum({self.column()})", "count(*)", "dense_rank()"])
        window = f"{call} OVER ({partition} ORDER BY {self.column()})"
        return f"SELECT {self.items('a', self.column(), window)} FROM {table}"

    def set_operation(self, depth):
        (left, _), (right, _) = self.table(depth), self.table(depth)
        sort = self.dice.choice(
            ["UNION ALL"] * 3 + ["UNION ALL BY NAME", "UNION", "EXCEPT", "EXCEPT ALL", "INTERSECT ALL"]
        )
        return f"SELECT a, b, c FROM {left} {sort} SELECT {self.dice.choice(['a, b, c', 'b, a, c'])} FROM {right}"

    def subquery(self, depth):
        (outer, x), (inner, y) = self.table(depth), self.table(depth)
        tie = self.dice.choice([f" WHERE {self.column(y)} = {self.column(x)}"] * 3 + [f" WHERE {y}.a < {x}.b", ""])
        values = f"(SELECT {self.column(y)} FROM {inner}{self.dice.choice([tie, ''])})"
        total = f"(SELECT {self.dice.choice(['sum', 'max', 'count'])}({self.column(y)}) FROM {inner}{tie})"
        tests = [f"EXISTS (FROM {inner}{tie})", f"NOT EXISTS (FROM {inner}{tie})", f"{self.column(x)} < {total}"]
        tests += [f"{self.column(x)} {sort} {values}" for sort in ("IN", "NOT IN", "> ANY", ">= ALL")]
        test = self.dice.choice(tests)
        forms = [f"* FROM {outer} WHERE {test}"] * 3 + [f"* FROM {outer} WHERE {test} OR {x}.c = 1"]
        forms += [f"{self.items('a', 'b', self.dice.choice([total, test]))} FROM {outer}"]
        return f"SELECT {self.dice.choice(forms)}"

    def common(self, depth):
        name = self.name()
        items = self.items("one.a", self.value("one", "two"), self.value("two"))
        body = f"SELECT {items} FROM {name} one JOIN {name} two ON one.a = two.{self.column()}"
        return f"WITH {name} AS ({self.query(max(depth, 1))}) {body}"

    def limit(self, depth):
        table, _ = self.table(depth)
        return f"SELECT * FROM {table} ORDER BY {self.column()} DESC, a, b, c LIMIT {self.dice.randint(1, 6)}"

    def unnest(self, depth):
        table, x = self.table(depth)
        if self.dice.random() < 0.5:
            return f"SELECT a, unnest([b, c]) AS b, unnest([a]) AS c FROM {table}"
        return f"SELECT {x}.a, {x}.b, u.n AS c FROM {table}, unnest([{x}.b, {x}.c]) u(n)"
