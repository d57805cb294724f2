"""Our own source as one text: the definitions that some names need, and no others."""

import ast
import importlib.resources
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

_PACKAGE = "symgeom"


@dataclass(frozen=True)
class Bundle:
    """Import lines for other packages, the names that they bind, and the source that follows them."""

    imports: list[str]
    imported: set[str]
    source: str


@dataclass(eq=False)
class _Module:
    lines: list[str]
    title: str
    statements: list[ast.stmt] = field(default_factory=list)
    definitions: dict[str, list[ast.stmt]] = field(default_factory=dict)
    ours: dict[str, tuple[str, str]] = field(default_factory=dict)  # the module that it comes from, and its name there
    foreign: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # the two halves of its import lines


_Names = Mapping[tuple[_Module, str], str]


def bundle(roots: Mapping[str, str], caller: str) -> Bundle:
    """For the source `caller`, whose own names are left to it. `roots` gives the module of each name that it wants."""
    tree = ast.parse(caller)
    kept = _Selection(roots, tree).kept
    modules = [m for m in _in_order(roots.values(), {}) if kept.intersection(m.statements)]
    statements = {module: [node for node in module.statements if node in kept] for module in modules}
    foreign: dict[str, list[tuple[str, str]]] = {}
    for module in modules:
        for name in set().union(*(_used(node, kept) for node in statements[module])) & module.foreign.keys():
            foreign.setdefault(name, []).extend(module.foreign[name])
    names = {_origin(_module(path), name): name for name, path in roots.items()}
    taken = {*(name for node in tree.body for name in _defined(node)), *roots, *foreign}
    for module in modules:
        for name in (name for node in statements[module] for name in _defined(node) if (module, name) not in names):
            names[module, name] = next(free for count in range(99) if (free := name + "_" * count) not in taken)
            taken.add(names[module, name])
    sections = [_section(module, statements[module], names, kept) for module in modules]
    return Bundle(_import_lines(foreign), set(foreign), "\n\n\n".join(sections))


@cache
def _module(path: str) -> _Module:
    file = importlib.resources.files(_PACKAGE).joinpath(path.partition(".")[2].replace(".", "/") + ".py")
    source = file.read_text(encoding="utf-8")
    tree = ast.parse(source)
    module = _Module(source.splitlines(), (ast.get_docstring(tree) or "").partition("\n\n")[0])
    for node in tree.body[1:]:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            module.statements.append(node)
            for name in _defined(node):
                module.definitions.setdefault(name, []).append(node)
            continue
        origin = getattr(node, "module", "")
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            if origin.partition(".")[0] == _PACKAGE:
                module.ours[name] = origin, alias.name
            else:
                start = f"from {origin} import" if origin else "import"
                module.foreign.setdefault(name, []).append((start, ast.unparse(alias)))
    return module


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    stored = [name.id for name in _names(node) if isinstance(name.ctx, ast.Store)]
    local = _local(node) if stored else ()
    return [name for name in stored if name not in local]


def _names(node: ast.AST) -> Iterator[ast.Name]:
    return (name for name in ast.walk(node) if isinstance(name, ast.Name))


def _local(node: ast.stmt) -> set[str]:
    """The variables of the comprehensions in a statement."""
    loops = (loop for loop in ast.walk(node) if isinstance(loop, ast.comprehension))
    return {name.id for loop in loops for name in _names(loop.target)}


@cache
def _global_names(node: ast.stmt) -> list[ast.Name]:
    """The places at which a statement means a name of its module, and not a function's own variable."""
    return list(_unhidden(node, frozenset()))


def _unhidden(node: ast.AST, hidden: frozenset[str]) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name) and node.id not in hidden:
        yield node
    own, body = hidden, list[ast.AST]()
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        body += node.body if isinstance(node, ast.FunctionDef) else [node.body]
        own |= {argument.arg for argument in ast.walk(node.args) if isinstance(argument, ast.arg)}
        own |= {name for statement in body if isinstance(statement, ast.stmt) for name in _defined(statement)}
    for child in ast.iter_child_nodes(node):
        yield from _unhidden(child, own if child in body else hidden)


def _methods(node: ast.stmt) -> list[ast.FunctionDef]:
    """Those that only our own code can call, and so can be left out."""
    if not isinstance(node, ast.ClassDef) or any(not isinstance(base, ast.Name) for base in node.bases):
        return []
    aliased = {name.id for line in node.body if isinstance(line, ast.Assign) for name in _names(line)}
    methods = (line for line in node.body if isinstance(line, ast.FunctionDef))
    return [method for method in methods if not method.name.endswith("__") and method.name not in aliased]


def _used(node: ast.stmt, kept: Collection[ast.stmt] = ()) -> set[str]:
    unused = {name for method in _methods(node) if method not in kept for name in _names(method)}
    return {name.id for name in _global_names(node) if name not in unused}


def _attributes(node: ast.AST) -> Iterator[str]:
    """Whatever may name a method: an attribute, or a word of a text that `getattr` may be given."""
    for child in ast.iter_child_nodes(node):
        is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        if not is_docstring and not (isinstance(node, ast.ClassDef) and child in _methods(node)):
            yield from _attributes(child)
    if isinstance(node, ast.Attribute):
        yield node.attr
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield from node.value.split()


def _origin(module: _Module, name: str) -> tuple[_Module, str]:
    while name in module.ours:
        path, name = module.ours[name]
        module = _module(path)
    return module, name


class _Selection:
    """The statements that the roots lead to, and the methods whose names occur in those."""

    def __init__(self, roots: Mapping[str, str], caller: ast.Module) -> None:
        self.kept: set[ast.stmt] = set()
        self._attributes, self._methods = set(_attributes(caller)), list[tuple[_Module, ast.FunctionDef]]()
        for name, path in roots.items():
            self._reach(_module(path), name)
        while found := [(m, f) for m, f in self._methods if f.name in self._attributes and f not in self.kept]:
            for module, method in found:
                self._keep(module, method)

    def _reach(self, module: _Module, name: str) -> None:
        """A statement that defines nothing, such as a registration, comes with any definition that it mentions."""
        module, name = _origin(module, name)
        if name in module.definitions and not self.kept.issuperset(module.definitions[name]):
            registrations = [node for node in module.statements if not _defined(node) and name in _used(node)]
            for node in (*module.definitions[name], *registrations):
                self._keep(module, node)

    def _keep(self, module: _Module, node: ast.stmt) -> None:
        if node not in self.kept:
            self.kept.add(node)
            self._attributes.update(_attributes(node))
            self._methods += [(module, method) for method in _methods(node)]
            for name in _used(node):
                self._reach(module, name)


def _in_order(paths: Collection[str], found: dict[_Module, None]) -> dict[_Module, None]:
    """Each module after those that it imports."""
    for module in map(_module, paths):
        if module not in found:
            _in_order([path for path, _ in module.ours.values()], found)[module] = None
    return found


def _section(module: _Module, statements: list[ast.stmt], names: _Names, kept: set[ast.stmt]) -> str:
    text, follows_block = "".join(f"# {line}\n" for line in module.title.splitlines()), False
    for index, node in enumerate(statements):
        is_block = isinstance(node, ast.FunctionDef | ast.ClassDef)
        text += "\n" * (0 if not index else 2 if is_block or follows_block else 1) + _text(module, node, names, kept)
        follows_block = is_block
    return text


def _text(module: _Module, node: ast.stmt, names: _Names, kept: set[ast.stmt]) -> str:
    """A statement with the comment above it, under the names that its definitions have in the bundle."""
    lines = [line.encode() for line in module.lines]  # The parser counts columns in bytes.
    for use in sorted(_global_names(node), key=lambda use: -use.col_offset):
        line, name = lines[use.lineno - 1], names.get(_origin(module, use.id), use.id)
        if name != use.id:
            lines[use.lineno - 1] = line[: use.col_offset] + name.encode() + line[use.end_col_offset :]
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        name = names[module, node.name]
        lines[node.lineno - 1] = re.sub(rb" \w+", f" {name}".encode(), lines[node.lineno - 1], count=1)
    left_out = {row for method in _methods(node) if method not in kept for row in _rows(method, lines, with_gap=True)}
    text = b"\n".join(lines[row] for row in _rows(node, lines) if row not in left_out).decode()
    return re.sub(r'\n\n *>{3} .*?"""', '"""', text, flags=re.S)  # The examples are for the library.


def _rows(node: ast.stmt, lines: list[bytes], with_gap: bool = False) -> range:
    start = min([node.lineno, *(decorator.lineno for decorator in getattr(node, "decorator_list", ()))]) - 1
    while lines[start - 1].lstrip().startswith(b"#") or (with_gap and not lines[start - 1]):
        start -= 1
    return range(start, node.end_lineno or 0)


def _import_lines(foreign: Mapping[str, list[tuple[str, str]]]) -> list[str]:
    pairs = sorted({pair for found in foreign.values() for pair in found})
    lines = [f"import {what}" for start, what in pairs if start == "import"]
    starts = dict.fromkeys(start for start, _ in pairs if start != "import")
    return lines + [f"{start} {', '.join(what for own, what in pairs if own == start)}" for start in starts]
