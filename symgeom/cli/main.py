"""The `symgeom` command."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn

import click

from symgeom import __version__
from symgeom.cli import checks, depth, design, formulas
from symgeom.cli.waiting import WAITING
from symgeom.errors import SymgeomError

# SymPy makes many small objects and few cycles. At Python's 700, a fifth of a short command goes to looking for them.
_OBJECTS_PER_COLLECTION = 20_000


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        """Click itself ends quietly on a broken pipe."""
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)  # Nor are they searched once more at the end.
        try:
            return super().main(*arguments, **options)
        except SymgeomError as error:
            _fail(str(error))
        except MemoryError:
            _fail("there is not enough memory")
        except OSError as error:
            _fail(error.strerror or str(error))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Of an option that is given twice, Click would keep the last without a word."""
        name, command, rest = super().resolve_command(ctx, args)
        if command is not None:
            own = click.Context(command, ctx, name, **command.context_settings)
            given = command.make_parser(own).parse_args(list(rest))[2]
            if twice := [option for option in given if not option.multiple and given.count(option) > 1]:
                raise click.UsageError(f"{twice[0].opts[0]} is given twice", own)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            with WAITING.shown():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            raise SystemExit(130) from None


def _fail(reason: str) -> NoReturn:
    with suppress(OSError):
        click.echo(f"Error: {reason}", err=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python would try again as it exits, and print a second error.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    raise SystemExit(2)


@click.group(
    cls=_Commands,
    commands=[
        *(formulas.derive, formulas.evaluate, formulas.expect, formulas.series, formulas.catalogue),
        *(checks.verify, checks.paper),
        *(depth.fixed_point, depth.edge, depth.simulate, depth.plot),
        *(design.solve, design.tailor, design.initialize),
    ],
    context_settings={"help_option_names": ["--help"], "max_content_width": 110},
)
@click.version_option(__version__)
def main() -> None:
    """Derive, evaluate and verify the mean-field laws of a deep random network, for any activation PHI.

    Exit status: 0; 1 for a failed or inconclusive check; 2 for bad input, or a value that cannot be computed.
    """
