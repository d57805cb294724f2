"""What the commands share: options, reading φ, and writing results."""

import dataclasses
import errno
import json
import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

import symgeom as sg
from symgeom.cli.waiting import WAITING

if TYPE_CHECKING:
    from symgeom.display.document import Document

PAGES = ("text", "latex", "markdown", "json")
_BY_SUFFIX = {".tex": "latex", ".md": "markdown", ".json": "json", ".py": "numpy"}
# A formula may begin with a minus sign.
LENIENT = {"ignore_unknown_options": True}
_MAX_LINKS = 40  # as in Linux
T = TypeVar("T")
Command = Callable[..., None]
Decorator = Callable[[Command], Command]


class Number(click.ParamType):
    """A decimal, or a constant such as 1/3 or sqrt(2). Decimals stay text, so that they stay exact."""

    name = "number"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from symgeom.activation.reading.reader import exact_number

        try:
            return str(value).strip() if math.isfinite(float(value)) else self.fail("it must be finite", param, ctx)
        except ValueError:
            return str(exact_number(value, param.name if param and param.name else "the value").evalf(1100))


def _all(*decorators: Decorator) -> Decorator:
    def apply(function: Command) -> Command:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def output_options(*formats: str) -> Decorator:
    return _all(
        click.option(
            "--format",
            "style",
            type=click.Choice([*PAGES, *formats], case_sensitive=False),
            help="[default: text, or by the ending of FILE]",
        ),
        click.option(
            "-o",
            "--output",
            type=click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path),
            help="Write to this file; - is standard output.",
        ),
    )


activation = _all(
    click.argument("phi"),
    click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Fix a parameter."),
)


def variances(required: bool = True) -> Decorator:
    return _all(
        click.option(
            "--weight-var", "--weight_var", type=Number(), required=required, help="Weights are N(0, this/fan-in)."
        ),
        click.option("--bias-var", "--bias_var", type=Number(), help="Biases are N(0, this).  [default: 0]"),
    )


def assignments(texts: Iterable[str]) -> dict[str, str]:
    result: dict[str, str] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise click.UsageError(f"expected NAME=VALUE, not {text!r}")
        if result.setdefault(name.lstrip("-").replace("-", "_"), value) != value:
            raise click.UsageError(f"{name} is given twice")
    return result


def read_laws(phi: str, settings: Iterable[str]) -> "sg.Laws":
    return sg.derive(phi).bind(assignments(settings))


def describe(laws: "sg.Laws") -> dict[str, object]:
    return {"name": laws.activation.name, "phi": str(laws.phi), "parameters": laws.parameters}


def progress(items: Iterable[T], total: int) -> Iterator[T]:
    """For work whose length is known: the waiting line becomes a bar."""
    return WAITING.count(items, total)


def chosen_style(style: str | None, output: Path | None) -> str:
    return style or _BY_SUFFIX.get(output.suffix.lower() if output else "", "text")


def show(
    page: Callable[[], "Document"],
    data: Callable[[], object],
    style: str | None,
    output: Path | None,
    fragment: bool = False,
) -> None:
    style = chosen_style(style, output)
    if style == "json":
        emit(json.dumps(_plain(data()), indent=2, ensure_ascii=False, allow_nan=False) + "\n", output)
    else:
        emit(
            page().latex(fragment) if style == "latex" else page().markdown() if style == "markdown" else page().text(),
            output,
        )


def emit(content: str | bytes, output: Path | None) -> None:
    """A file is replaced only once its new content is complete. A stream, a pipe or a device is written as it is."""
    data = content.encode() if isinstance(content, str) else content
    WAITING.end()
    try:
        if output is None or str(output) == "-":
            click.echo(data, nl=False)
        elif (descriptor := _descriptor(output)) is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif output.exists() and not output.is_file():
            output.write_bytes(data)
        else:
            _replace(Path(os.path.realpath(output)), data)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise sg.ArgumentError(f"cannot write {output or 'the output'}: {error.strerror}") from None


def _descriptor(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout stands for. To open it again would lose its place and its mode."""
    for _ in range(_MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


def _replace(target: Path, data: bytes) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())  # Some file systems report a full disk no sooner.
        if target.exists():
            target.open("ab").close()  # A file that may not be written may not be replaced either.
            shutil.copymode(target, draft)
        os.replace(draft, target)


def _plain(value: object) -> object:
    """JSON has no infinity, NaN or long numbers, so those become text."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_native = isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value))
    return value if is_native else str(value).lstrip("+")
