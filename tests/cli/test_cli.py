import json
import subprocess
import sys

import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from support import near

import symgeom as sg
from symgeom.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def as_json(*arguments):
    result = run(*arguments, "--format", "json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=pytest.fail)


def test_derive():
    assert "χ0 = q/2" in run("derive", "ReLU").stdout and "φ(x) = −x" in run("derive", "-x").stdout
    found = as_json("derive", "max(x, a*x)", "--set", "a=1/2", "--steps")
    assert found["laws"]["chi0"]["expr"] == "5*q/8" and found["laws"]["chi2"]["expr"] == "oo"
    assert "No closed form" in run("derive", "tanh", "--only", "χ1").stdout


def test_eval_and_series():
    assert as_json("eval", "relu", "chi1", "weight-var=3", "q=pi")["value"] == 1.5
    assert as_json("eval", "relu", "chi2", "weight_var=1", "q=1")["value"] == "inf"
    assert as_json("eval", "a*x", "chi0", "a=0.1", "q=0.3", "--digits", 40)["value"] == "0.003"
    assert "Asymptotic" in run("series", "tanh", "chi0").stdout


def test_deep_network_commands():
    point = as_json(
        "fixed-point", "normal_cdf", "--weight-var", 60, "--bias-var", 0.1, "--digits", 40, "--finite-width"
    )
    assert point["activity"] == "0.4577635929106724548071147980614284199453" and "Phi" in point["phi"]
    assert as_json("edge", "gelu", "--bias-var", 0.3, "--curve")["points"][0]["stable"]
    assert "no point" in run("edge", "relu", "--bias-var", 0.1).stdout
    table = as_json("simulate", "erf", "--weight-var", 2, "--widths", "500,400", "--networks", 30)["distance"]
    assert table["mean"] == near(table["theory"], rel=0.1)
    assert len(as_json("list")) == len(sg.CATALOGUE)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["verify", "relu", "--claim", "chi0 = q/2"], 0),
        (["verify", "relu", "--claim", "chi0 = q"], 1),
        (["verify", "relu", "--claim", "chi9 = q"], 2),
        (["derive", "tahn(x)"], 2),
        (["derive", "relu", "--set", "a=1"], 2),
        (["eval", "relu", "chi0", "q=0,5"], 2),
        (["fixed-point", "max(x, a*x)", "--weight-var", "1"], 2),
        (["fixed-point", "relu", "--weight-var", "-1"], 2),
        (["plot", "relu", "-o", "picture.bmp"], 2),
    ],
)
def test_exit_status(arguments, status):
    result = run(*arguments)
    assert result.exit_code == status and (result.stdout == "") == (status == 2)


def test_an_output_file_survives_bad_input(tmp_path):
    path = tmp_path / "laws.tex"
    assert run("derive", "relu", "-o", path).exit_code == 0
    before = path.read_text()
    assert before.startswith(r"\documentclass")
    assert (
        run("derive", "log(x)", "-o", path).exit_code
        == run("derive", "relu", "-o", tmp_path / "no" / "x").exit_code
        == 2
    )
    assert path.read_text() == before and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "only", "magic"),
    [
        ("all.png", [], b"\x89PNG"),
        ("a.svg", ["--only", "metric"], b"<?xml"),
        ("a.pdf", ["--only", "iterates"], b"%PDF"),
    ],
)
def test_plot(tmp_path, name, only, magic):
    assert run("plot", "erf", "-o", tmp_path / name, "--networks", 3, "--depth", 4, *only).exit_code == 0
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_a_picture_is_drawn_on_the_given_axes():
    ax, net = Figure().subplots(), sg.MeanField("normal_cdf", 60, 0.1)
    assert sg.plot.distance_law(net, ax) is ax and ax.get_xlabel()
    assert ax.lines[-1].get_xydata()[0] == near([0.0482645432902545] * 2, rel=1e-12)


def test_help_imports_no_mathematics():
    code = "import sys, symgeom.cli.main; print({'sympy', 'numpy', 'mpmath'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "set()\n"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["solve", "a*x", "chi0=1", "q=1", "--assume", "a>0", "--assume", "a<5"], "twice"),
        (["fixed-point", "erf", "--weight-var", 1, "--weight_var", 3], "twice"),
        (["eval", "alpha*x", "chi0", "q=1", "alpha=0.5", "α=0.1"], "twice"),
        (["solve", "alpha*x", "chi0=1", "alpha=1", "α=2"], "twice"),
        (["derive", "alpha*x", "--set", "alpha=0.5", "--set", "α=0.1"], "twice"),
        (["simulate", "relu", "--weight-var", 2, "--widths", "10,10", "--depth", 5], "not both"),
        (["verify", "relu", "--claim", "chi0=q/2", "--weight-var", 3], "none is checked"),
        (["verify", "relu", "--claim", "2*chi0/q = 7 > 0"], "comparison"),
        (["solve", "erf", "chi1 = 0.9 <= 1", "q=1"], "comparison"),
        (["solve", "erf", "chi1=1", "q=1", "bias_var=5"], "no condition depends"),
        (["solve", "erf", "chi1=1", "q=1", "overlap=0.1", "distance=3"], "no condition depends"),
        (["derive", r"\frac{d}{dx}\tanh(x)"], "d/d"),
    ],
)
def test_no_part_of_a_command_is_dropped(arguments, cause):
    result = run(*arguments)
    assert result.exit_code == 2 and cause in result.stderr
