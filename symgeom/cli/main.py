"""The `symgeom` command."""

from typing import Any

import click

from symgeom import __version__
from symgeom.cli import depth, formulas
from symgeom.errors import SymgeomError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SymgeomError as error:
            click.echo(f"Error: {error}", err=True)
            raise SystemExit(2) from None
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            raise SystemExit(130) from None


@click.group(
    cls=_Commands,
    commands=[
        *(formulas.derive, formulas.evaluate, formulas.series, formulas.verify, formulas.paper, formulas.catalogue),
        *(depth.fixed_point, depth.edge, depth.simulate, depth.plot),
    ],
    context_settings={"help_option_names": ["--help"], "max_content_width": 110},
)
@click.version_option(__version__)
def main() -> None:
    """Derive, evaluate and verify the mean-field laws of a deep random network, for any activation PHI.

    Exit status: 0; 1 for a failed or inconclusive check; 2 for bad input, or a value that cannot be computed.
    """
