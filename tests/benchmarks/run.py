"""Time symgeom and its peers on one core, and print the tables of docs/performance.md, which gives the method."""

import argparse
import importlib
import os
import re
import sys
from functools import partial
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance.md"
# Each group is a function of this name in that file, which yields the rows of one table.
GROUPS = {
    "derivation": "formulas",
    "digits": "formulas",
    "closed_forms": "values",
    "open_forms": "values",
    "single_values": "values",
    "gram": "matrices",
    "exports": "matrices",
    "modules": "modules",
    "networks": "depth",
    "tailor": "tailoring",
    "waits": "waits",
    "commands": "waits",
    "growth": "waits",
}


def table(group, options):
    lines = []
    for row in getattr(importlib.import_module(GROUPS[group]), group)(options):
        new = [str(row)] if lines else [row.HEADER, "|---" * (row.HEADER.count("|") - 1) + "|", str(row)]
        print(*new, sep="\n", flush=True)
        lines += new
    return "\n".join(lines)


def write(group, text):
    start, end = f"<!-- {group} -->\n", f"<!-- /{group} -->"
    before, _, after = re.split(f"{start}|{end}", PAGE.read_text(encoding="utf-8"))
    PAGE.write_text(f"{before}{start}{text}\n{end}{after}", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS), metavar="GROUP", help="%(choices)s")
    parser.add_argument("--neural-tangents", metavar="PYTHON", help="an interpreter that has neural-tangents")
    parser.add_argument("--dks", metavar="FOLDER", help="a folder in which the dks package is installed")
    parser.add_argument("--write", action="store_true", help="also put the tables into docs/performance.md")
    options = parser.parse_args()

    # Every subprocess inherits this, and the libraries size their thread pools by it when they are imported.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    timing = importlib.import_module("timing")
    timing.import_everything()
    peers = {"gram": "neural_tangents", "exports": "neural_tangents", "modules": "neural_tangents", "tailor": "dks"}
    for group in options.only:
        if group in peers and not getattr(options, peers[group]):
            print(f"\n{group} is skipped: give --{peers[group].replace('_', '-')}", file=sys.stderr)
            continue
        print(f"\n## {group}\n", flush=True)
        seconds, text = timing.first(partial(table, group, options))
        print(f"\n({seconds:.0f} s)", file=sys.stderr)
        if options.write:
            write(group, text)


if __name__ == "__main__":
    main()
