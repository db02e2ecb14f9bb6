"""Column lineage of a script: the source columns of each result column, and how they flow."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from fluid.sql.flows import Flow, Place, Value, merged, struct_of
from fluid.sql.reformatting import arguments_of, is_domain, name_of, readable_arguments
from fluid.sql.scopes import UNNAMED, Columns, OpaqueError, Scope, expansions, table_name
from fluid.sql.tree import SqlTree

_MOST_ROUNDS = 20
_MAPPERS = ("transform", "list_apply", "array_apply", "apply", "array_transform", "list_reduce")
_WRAPPERS = (exp.Alias, exp.Paren, exp.Ordered, exp.IgnoreNulls, exp.RespectNulls, exp.Where)


@dataclass(frozen=True)
class Relation:
    table: Columns[Value] = field(default_factory=Columns)
    filters: frozenset[Place] = frozenset()
    """What decides which rows it has."""

    def value(self, name: str) -> Value | None:
        if own := self.table.get(name):
            return own
        return merged(guesses) if (guesses := self.table.guesses(name)) else None

    @property
    def whole(self) -> Value:
        return merged([*(value for _, value in self.table.columns), *self.table.guesses("*")])

    def aliased(self, names: Sequence[str] = ()) -> "Relation":
        return replace(self, table=self.table.aliased(names))


def lineage_of(trees: Iterable[SqlTree], tables: Mapping[str, Sequence[str]]) -> Relation:
    """Of the last statement. `tables` has the columns of what is read, all in lower case.

    A table or a file that is not among them may have any column. Raises `OpaqueError`.
    """
    catalog = _Catalog({name: _base(name, columns) for name, columns in tables.items()}, {})
    result = Relation()
    try:
        for tree in trees:
            if not tree.statements:
                raise OpaqueError(f"the statement on line {tree.line_at(0)} could not be parsed")
            for statement in tree.statements:
                result = _run(statement, catalog) or result
    except RecursionError:
        raise OpaqueError("it is nested too deeply") from None
    return result


def _base(table: str, columns: Sequence[str]) -> Relation:
    def copy(name: str) -> Value:
        return Value({Place(table, name): Flow.COPIED})

    return Relation(
        Columns(tuple((name, copy(name)) for name in columns), () if columns else (copy,))
    )


@dataclass
class _Catalog:
    tables: dict[str, Relation]
    macros: dict[str, exp.Create]

    def table(self, name: str) -> Relation:
        unqualified = name.removeprefix("main.").removeprefix("temp.")
        return self.tables.get(name) or self.tables.get(unqualified) or _base(name, ())


def _run(statement: exp.Expr, catalog: _Catalog) -> Relation | None:
    """The result of a query. Another statement changes the catalog."""
    if isinstance(statement, exp.Query | exp.Values | exp.Pivot | exp.Table):
        return _query(statement, catalog, None)
    if isinstance(statement, exp.Create) and statement.kind in ("MACRO", "FUNCTION"):
        catalog.macros[statement.this.this.name.lower()] = statement
    elif isinstance(statement, exp.Create) and statement.kind in ("TABLE", "VIEW"):
        name, columns = _target(statement)
        empty = Relation(Columns(tuple((column, Value()) for column in columns)))
        filled = statement.expression and _query(statement.expression, catalog, None)
        catalog.tables[name] = (filled or empty).aliased(columns)
    elif isinstance(statement, exp.Insert) and not statement.args.get("conflict"):
        name, columns = _target(statement)
        added = _query(statement.expression, _with_ctes(statement, catalog, None), None)
        by_name = bool(columns or statement.args.get("by_name"))
        catalog.tables[name] = _union(catalog.table(name), added.aliased(columns), by_name=by_name)
    elif isinstance(statement, exp.Update | exp.Delete):
        changed = _Select(_with_ctes(statement, catalog, None), None).changed(statement)
        catalog.tables[_target(statement)[0]] = changed
    elif not isinstance(statement, exp.Create | exp.Drop | exp.Set) or statement.find(exp.Select):
        raise OpaqueError(f"it has a statement that starts with {statement.sql().split()[0]}")
    return None


def _target(statement: exp.Expr) -> tuple[str, list[str]]:
    target = statement.this
    if not isinstance(target, exp.Schema):
        return table_name(target), []
    named = (
        each for each in target.expressions if isinstance(each, exp.ColumnDef | exp.Identifier)
    )
    return table_name(target.this), [each.name.lower() for each in named]


def _query(node: exp.Expr, catalog: _Catalog, outer: Scope[Value] | None) -> Relation:
    catalog = _with_ctes(node, catalog, outer)
    if isinstance(node, exp.SetOperation):
        left, right = (_query(side, catalog, outer) for side in (node.this, node.expression))
        both = _union(left, right, by_name=bool(node.args.get("by_name")))
        if isinstance(node, exp.Union):
            return both
        kept = left if isinstance(node, exp.Except) else both
        return Relation(kept.table, both.filters.union(both.whole.flows))
    select = _Select(catalog, outer)
    return select.result(node) if isinstance(node, exp.Select) else select.relation(node)


def _with_ctes(node: exp.Expr, catalog: _Catalog, outer: Scope[Value] | None) -> _Catalog:
    if not (clause := node.args.get("with_")):
        return catalog
    catalog = replace(catalog, tables=dict(catalog.tables))
    for cte in clause.expressions:
        name, body, columns = cte.alias.lower(), cte.this, cte.alias_column_names
        is_recursive = clause.recursive and isinstance(body, exp.Union)
        start = body.this if is_recursive else body
        catalog.tables[name] = _query(start, catalog, outer).aliased(columns)
        # Each round may carry a source one column further.
        for _ in range(_MOST_ROUNDS if is_recursive else 0):
            before, after = catalog.tables[name], _query(body, catalog, outer).aliased(columns)
            catalog.tables[name] = after
            if (before.table.columns, before.filters) == (after.table.columns, after.filters):
                break
    return catalog


def _union(left: Relation, right: Relation, *, by_name: bool) -> Relation:
    ours, theirs, filters = left.table, right.table, left.filters | right.filters
    if by_name:
        names = dict.fromkeys(name for name, _ in ours.columns + theirs.columns)
        columns = [(n, merged(filter(None, (left.value(n), right.value(n))))) for n in names]
        return Relation(Columns(tuple(columns), ours.others + theirs.others), filters)
    if len(ours.columns) == len(theirs.columns) and not (ours.others or theirs.others):
        pairs = zip(ours.columns, theirs.columns, strict=True)
        return Relation(Columns(tuple((a[0], merged([a[1], b[1]])) for a, b in pairs)), filters)
    # Positions cannot be matched where a side does not list its columns.
    unsure = right.whole.at_most(Flow.UNKNOWN)
    columns = [(name, merged([value, unsure])) for name, value in ours.columns]
    others = (*ours.others, _always(unsure)) if ours.others else ()
    return Relation(Columns(tuple(columns), others), filters)


class _Select:
    """One SELECT: its scope, and what decides its rows."""

    def __init__(self, catalog: _Catalog, outer: Scope[Value] | None) -> None:
        self._catalog = catalog
        self._scope = Scope(outer)
        self._filters: set[Place] = set()
        self._windows: dict[str, exp.Expr] = {}

    def result(self, node: exp.Select) -> Relation:
        self._windows = {each.name.lower(): each for each in node.args.get("windows") or ()}
        if source := node.args.get("from_"):
            self._add(source.this)
        self._join_all(node)
        table = Columns[Value]()
        for item in node.expressions:
            table += self._selected(item)
        self._filter(*map(node.args.get, ("where", "having", "qualify")))
        self._filter_by_keys(node, table)
        return Relation(table, frozenset(self._filters)).aliased()

    def changed(self, node: exp.Update | exp.Delete) -> Relation:
        """The table after an UPDATE or a DELETE."""
        self._add(node.this)
        table, source = self._scope.everything, node.args.get("from_")
        for other in [source.this] if source else node.args.get("using") or ():
            self._add(other)
        self._filter(node.args.get("where"))
        new = Columns(
            tuple((e.this.name.lower(), self.value(e.expression)) for e in node.expressions)
        )
        return _union(Relation(table, frozenset(self._filters)), Relation(new), by_name=True)

    def relation(self, node: exp.Expr) -> Relation:
        """Of one item of a FROM clause, before its alias."""
        if _is_joined_tables(node):
            self._add(node.this)
            return Relation(self._scope.everything, frozenset(self._filters))
        if isinstance(node, exp.Subquery | exp.Lateral):
            return _query(node.this, self._catalog, self._scope)
        if isinstance(node, exp.Pivot):
            return self._pivoted(self.relation(node.this), node)
        if isinstance(node, exp.Values):
            rows = (map(self.value, row.expressions or [row]) for row in node.expressions)
            cells = enumerate(zip(*rows, strict=False))
            return Relation(Columns(tuple((f"col{at}", merged(each)) for at, each in cells)))
        if isinstance(node, exp.Unnest):
            items = [("unnest", _reformatted(self.value(each))) for each in node.expressions]
            return Relation(Columns(tuple(items)))
        function = node.this if isinstance(node, exp.Table) else node
        if isinstance(function, exp.Identifier):
            return self._catalog.table(table_name(node))
        return self._table_function(function)

    def _table_function(self, node: exp.Expr) -> Relation:
        name = name_of(node)
        if macro := self._catalog.macros.get(name):
            return _query(macro.expression, self._catalog, self._parameters(macro, node))
        if isinstance(node, exp.GenerateSeries):
            column = "range" if node.args.get("is_end_exclusive") else "generate_series"
            return Relation(Columns(((column, self.value(node)),)))
        if name.startswith(("json_each", "json_tree")):
            parts = merged(map(self.value, arguments_of(node))).at_most(Flow.REFORMATTED)
            return Relation(Columns((), (_always(parts),)))
        first = next(iter(arguments_of(node)), node)
        paths = first.expressions if isinstance(first, exp.Array) else [first]
        if not (name.startswith(("read", "parquet", "query_table")) and paths):
            raise OpaqueError(f"it reads from the function {name}")
        if not all(path.is_string for path in paths):
            raise OpaqueError(f"it computes what {name} reads")
        files = Relation()
        for path in paths:
            files = _union(files, self._catalog.table(path.name.lower()), by_name=True)
        return files

    def _add(self, node: exp.Expr) -> Columns[Value]:
        if _is_joined_tables(node) and not node.alias and not node.args.get("pivots"):
            before = len(self._scope.everything.columns)
            self._add(node.this)
            added = replace(self._scope.everything, columns=self._scope.everything.columns[before:])
        else:
            relation, named = _Select(self._catalog, self._scope).relation(node), node
            for named in node.args.get("pivots") or ():
                relation = self._pivoted(relation, named)
            added = relation.table.aliased(named.alias_column_names)
            self._filters |= relation.filters
            self._scope.add(named, added)
        self._join_all(node)
        return added

    def _join_all(self, node: exp.Expr) -> None:
        for join in node.args.get("joins") or ():
            left = self._scope.everything
            right = self._add(join.this)
            keys: dict[str, Value] = {}
            for name in self._scope.join_keys(join, left, right):
                ours, theirs = (Relation(side).value(name) or Value() for side in (left, right))
                self._filters.update(ours.flows, theirs.flows)
                by_side = {"RIGHT": theirs, "FULL": merged([ours, theirs])}
                keys[name] = by_side.get(join.side, ours)
            self._filter(join.args.get("on"))
            self._scope.joined(join, left, keys)

    def _pivoted(self, source: Relation, node: exp.Expr) -> Relation:
        inner = _Select(self._catalog, self._scope)
        inner._scope.everything, inner._filters = source.table, set(source.filters)
        table = inner._unpivot(node) if node.args.get("unpivot") else inner._pivot(node)
        return Relation(table, frozenset(inner._filters))

    def _pivot(self, node: exp.Expr) -> Columns[Value]:
        """Its new columns are named for values, so any further name is one of them."""
        fields, group = node.args.get("fields"), node.args.get("group")
        keys, cells = (
            (fields, node.expressions) if fields else (node.expressions, node.args.get("using"))
        )
        chooser = merged(map(self.value, keys)).at_most(Flow.DERIVED)
        values = {each.alias.lower(): merged([self.value(each), chooser]) for each in cells or ()}
        values[""] = merged([*map(self.value, cells or ()), chooser])
        if group:
            kept = Columns(tuple((k.name.lower(), self.value(k)) for k in group.expressions))
        else:
            kept = self._without([*keys, *(cells or ())])
        self._filters.update(Relation(kept).whole.flows)

        def cell(name: str) -> Value:
            return next(value for alias, value in values.items() if name.endswith(alias))

        return kept + Columns((), (cell,))

    def _unpivot(self, node: exp.Expr) -> Columns[Value]:
        fields, into = node.args.get("fields"), node.args.get("into")
        stacked = fields[0].expressions if fields else node.expressions
        label = fields[0].name if fields else into.this.name if into else "name"
        named = node.expressions if fields else into.expressions if into else ()
        names = [each.name for entry in named for each in _members(entry)] or ["value"]
        rows = [_members(each) for entry in stacked for _, each in expansions(self._scope, entry)]
        cells = [
            merged(self.value(row[at]) for row in rows if row[at:]) for at in range(len(names))
        ]
        new = ((label.lower(), Value()), *zip(map(str.lower, names), cells, strict=True))
        return self._without([each for row in rows for each in row]) + Columns(new)

    def _without(self, nodes: Iterable[exp.Expr]) -> Columns[Value]:
        used = {column.name.lower() for node in nodes for column in node.find_all(exp.Column)}
        table = self._scope.everything
        return replace(table, columns=tuple(pair for pair in table.columns if pair[0] not in used))

    def _selected(self, item: exp.Expr) -> Columns[Value]:
        if (starred := self._scope.starred(item, self.value, self._struct)) is not None:
            return starred
        table = Columns[Value]()
        for name, node in expansions(self._scope, item):
            value = self.value(node)
            if isinstance(node.unalias(), exp.Explode) and (value.fields or not name):
                # A struct opens into its fields, and a list of them only if that is asked for.
                table += _opened(value)
                if not name:
                    continue
            table += Columns(((name or UNNAMED, value),))
            if isinstance(node, exp.Alias):
                self._scope.aliases[name] = value
        return table

    def _struct(self, node: exp.Expr) -> Columns[Value]:
        return _opened(self.value(node))

    def _filter_by_keys(self, node: exp.Select, table: Columns[Value]) -> None:
        """GROUP BY, DISTINCT ON, and an ORDER BY that picks rows."""
        group, distinct = node.args.get("group"), node.args.get("distinct")
        on = distinct.args.get("on") if distinct else None
        order = node.args.get("order") if on or node.args.get("limit") else None
        keys = [key for each in (group, on, order) if each for key in each.iter_expressions()]
        if group and group.args.get("all"):
            keys += [item for item in node.expressions if not item.find(exp.AggFunc)]
        for key in keys:
            key = key.this if isinstance(key, exp.Ordered) else key
            if key.is_int and table.columns[int(key.name) - 1 :]:
                self._filters.update(table.columns[int(key.name) - 1][1].flows)
            else:
                self._filter(key)

    def _filter(self, *nodes: exp.Expr | None) -> None:
        for node in filter(None, nodes):
            self._filters.update(self.value(node).flows)

    def value(self, node: exp.Expr) -> Value:
        match node:
            case _ if isinstance(node, _WRAPPERS):
                return self.value(node.this)
            case exp.Column() if not node.is_star:
                return self._named([part.name.lower() for part in node.parts])
            case exp.Identifier():
                return self._named([node.name.lower()])
            case exp.PositionalColumn():
                return merged(
                    v for _, v in self._scope.everything.columns[int(node.name) - 1 :][:1]
                )
            case exp.Columns():
                chosen = expansions(self._scope, exp.Columns(this=node.this.copy()))
                return merged(self.value(each) for _, each in chosen)
            case exp.Query() | exp.Exists():
                return self._subquery(node)
            case exp.Dot() | exp.Bracket() | exp.StructExtract():
                return self._part(node)
            case exp.Struct():
                return struct_of({_field_name(each): self.value(each) for each in node.expressions})
        return self._construct(node) or self._over_list(node) or self._call(node)

    def _construct(self, node: exp.Expr) -> Value | None:
        """Of the syntax in which some parts give the value and others choose it."""
        match node:
            case exp.PropertyEQ() | exp.Kwarg():
                return self.value(node.expression)
            case exp.Case() | exp.If():
                return self._case(node)
            case exp.Window() | exp.Filter() | exp.Order() if node.this:
                return self._steered(self.value(node.this), self._steering(node))
            case exp.WithinGroup():
                is_listing = isinstance(node.this, exp.GroupConcat)
                picked = node.this if is_listing else node.expression.expressions[0]
                return self._steered(_reformatted(self.value(picked)), [node.expression])
            case exp.Distinct():
                return merged(map(self.value, node.expressions))
        return Value() if isinstance(node, exp.DataType) else None

    def _over_list(self, node: exp.Expr) -> Value | None:
        match node:
            case exp.Comprehension():
                items = self._applied(node.this, [node.expression], node.args["iterator"])
                return self._steered(items, filter(None, [node.args.get("condition")]))
            case exp.Func() if name_of(node) in _MAPPERS and (function := node.find(exp.Lambda)):
                source = arguments_of(node)[0]
                return self._applied(function.this, function.expressions, source)
            case exp.Lambda():
                inner = self._inside({each.name.lower(): Value() for each in node.expressions})
                return inner.value(node.this)
        return None

    def _named(self, parts: Sequence[str]) -> Value:
        values, fields = self._scope.find(parts)
        if not values and (row := self._scope.source(parts[-1])):
            return merged([struct_of(dict(row.columns)), *map(_reformatted, row.guesses("*"))])
        value = merged(values)
        for name in fields:
            value = value.field(name)
        return value

    def _part(self, node: exp.Expr) -> Value:
        key = node.expressions[0] if isinstance(node, exp.Bracket) else node.expression
        if isinstance(node, exp.Dot) and all(isinstance(p, exp.Identifier) for p in node.flatten()):
            return self._named([part.name.lower() for part in node.flatten()])
        if isinstance(node, exp.Dot) and isinstance(key, exp.Func):
            # `email.lower()` is `lower(email)`.
            args = (each.copy() for each in (node.this, *arguments_of(key)))
            name = key.name if isinstance(key, exp.Anonymous) else key.sql_name()
            return self.value(exp.func(name, *args, dialect="duckdb"))
        whole = self.value(node.this)
        if key.is_string or isinstance(key, exp.Identifier):
            return whole.field(key.name.lower())
        if isinstance(node, exp.Bracket) and is_domain(node):
            return whole.at_most(Flow.DERIVED)
        return self._steered(_reformatted(whole), [key])

    def _subquery(self, node: exp.Expr) -> Value:
        is_test = isinstance(node, exp.Exists)
        found = _query(node.this if is_test else node, self._catalog, self._scope)
        chosen_by = Value(dict.fromkeys(found.filters, Flow.DERIVED))
        return chosen_by if is_test else _with(found.whole, chosen_by)

    def _case(self, node: exp.Expr) -> Value:
        branches = node.args.get("ifs") or [node]
        otherwise = (node.args.get(key) for key in ("default", "false"))
        results = filter(None, [*(branch.args.get("true") for branch in branches), *otherwise])
        tests = filter(None, [node.this, *(branch.this for branch in branches)])
        return self._steered(_reformatted(merged(map(self.value, results))), tests)

    def _steering(self, node: exp.Expr) -> Iterator[exp.Expr]:
        """The keys of a window, of the window that it names, or of an aggregate's own clauses."""
        yield from (each for each in arguments_of(node)[1:] if not isinstance(each, exp.Identifier))
        if (named := self._windows.get(node.alias.lower())) and named is not node:
            yield from self._steering(named)

    def _steered(self, value: Value, keys: Iterable[exp.Expr]) -> Value:
        return _with(value, merged(map(self.value, keys)).at_most(Flow.DERIVED))

    def _applied(self, body: exp.Expr, parameters: Sequence[exp.Expr], items: exp.Expr) -> Value:
        item = self.value(items)
        result = self._inside({each.name.lower(): item for each in parameters}).value(body)
        return _with(_reformatted(result), item.at_most(Flow.DERIVED))

    def _inside(self, parameters: Mapping[str, Value]) -> "_Select":
        inner = _Select(self._catalog, self._scope)
        inner._scope.aliases = dict(parameters)
        return inner

    def _parameters(self, macro: exp.Create, call: exp.Expr) -> Scope[Value]:
        names = [each.name.lower() for each in macro.this.expressions]
        given = zip(names, arguments_of(call), strict=False)
        named = {_field_name(arg, name): self.value(arg) for name, arg in given}
        return self._inside(named)._scope

    def _call(self, node: exp.Expr) -> Value:
        if macro := self._catalog.macros.get(name_of(node)):
            return _Select(self._catalog, self._parameters(macro, node)).value(macro.expression)
        readable = {id(each) for each in readable_arguments(node)}
        values = [(id(arg) in readable, self.value(arg)) for arg in arguments_of(node)]
        kept = _reformatted(merged(value for is_kept, value in values if is_kept))
        return _with(kept, merged(value for _, value in values).at_most(Flow.DERIVED))


def _is_joined_tables(node: exp.Expr) -> bool:
    """As in `FROM (a JOIN b USING (id))`."""
    if not isinstance(node, exp.Subquery) or isinstance(node.this, exp.Select):
        return False
    return isinstance(node.this, exp.Table) or bool(node.this.args.get("joins"))


def _with(value: Value, further: Value) -> Value:
    """The value with further sources, and still with its own fields."""
    return replace(value, flows=merged([value, further]).flows)


def _reformatted(value: Value) -> Value:
    return Value(value.at_most(Flow.REFORMATTED).flows, value.fields)


def _opened(struct: Value) -> Columns[Value]:
    if struct.fields is None:
        return Columns((), (struct.field,))
    nested = (_opened(each).get for each in struct.fields.values() if each.fields)
    return Columns(tuple(struct.fields.items()), tuple(nested))


def _always(value: Value) -> Callable[[str], Value]:
    return lambda _: value


def _field_name(node: exp.Expr, default: str = "") -> str:
    is_named = isinstance(node, exp.PropertyEQ | exp.Kwarg)
    return node.this.name.lower() if is_named else default or node.output_name.lower()


def _members(node: exp.Expr) -> list[exp.Expr]:
    node = node.this if isinstance(node, exp.Alias) else node
    return list(node.expressions) if isinstance(node, exp.Tuple) else [node]
