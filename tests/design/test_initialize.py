"""The initialisation, in the mean field and in real PyTorch networks."""

import copy
import importlib.util
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner
from support import ROOT, near, run_module

import symgeom as sg
from symgeom.cli.main import main

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")


@pytest.mark.parametrize("phi", ["relu", "tanh", "silu", "hardtanh", "sigmoid", "x*tanh(exp(x))", "softshrink"])
def test_variance_and_gradient_are_kept_in_the_mean_field(phi):
    plan = sg.initialize(phi, depth=30, activity=0.25)
    net = sg.MeanField(phi, plan.weight_var, plan.bias_var)
    path = net.propagate(30, 0.25, weight_var=[plan.input_weight_var] + [plan.weight_var] * 29)
    assert plan.weight_var * path.activity[1:] + plan.bias_var == near(np.full(30, plan.q), rel=1e-9)
    assert path.metric[-1] == near(path.metric[1], rel=1e-9)
    assert plan.stable == (phi != "softshrink")


def test_a_slope_of_one_is_not_taken_for_stability():
    plan = sg.initialize("relu(x - 1/2)", depth=50)
    net = sg.MeanField("relu(x - 1/2)", plan.weight_var, plan.bias_var)
    path = net.propagate(50, 2 * plan.q / plan.weight_var)
    assert path.activity[-1] < 2 * path.activity[0]


def test_the_point_follows_the_units_of_x():
    assert sg.initialize("tanh(1e7*x)", 50).q == near(1e-14 * sg.initialize("tanh", 50).q, rel=0.6)


def test_a_deeper_network_gets_a_more_linear_point():
    assert sg.initialize("tanh", 5).q > sg.initialize("tanh", 50).q > sg.initialize("tanh", 5000).q


@pytest.mark.parametrize(
    ("phi", "words"),
    [
        ("softplus", "would be negative.*tailor"),
        ("relu2", "runs away"),
        ("sign", "infinite"),
        ("tanh(x) + 3", "1 neuron in 10"),
    ],
)
def test_no_good_point(phi, words):
    with pytest.raises(sg.UndefinedError, match=words):
        sg.initialize(phi, depth=50)


def stack(unit, depth, width):
    from torch import nn

    return nn.Sequential(*(part for _ in range(depth) for part in (nn.Linear(width, width), unit())))


@needs_torch
@pytest.mark.parametrize("name", ["SiLU", "Tanh"])
def test_a_real_network_keeps_variance_and_gradient(name):
    import torch

    torch.manual_seed(0)
    unit, ratios = getattr(torch.nn, name), []
    plan, model = sg.initialize(unit(), depth=30), stack(unit, 30, 256)
    for _ in range(5):
        first = plan.apply(model)[0](torch.randn(16, 256))
        last = model[1:-1](first)
        [gradient] = torch.autograd.grad(last, first, signal := torch.randn_like(last))
        ratios.append([(last.var() / first.var()).item(), (gradient.norm() / signal.norm()).item()])
    assert np.abs(np.log(np.median(ratios, axis=0))).max() < np.log(3)


@needs_torch
def test_layers_are_filled_as_they_run_and_as_the_code_does():
    import torch
    from torch import nn

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.head, self.stem = nn.Linear(300, 200, bias=False), nn.Linear(100, 300)

        def forward(self, x):
            return self.head(nn.functional.silu(self.stem(x.flatten(1)))).log_softmax(-1)

    torch.manual_seed(0)
    plan = sg.initialize("silu", depth=10)
    model = plan.apply(Model())
    found = [model.stem.weight.var().item() * 100, model.head.weight.var().item() * 300]
    assert found == near([plan.input_weight_var, plan.weight_var], rel=0.03)
    filled = []
    for fill in (plan.apply, run_module(plan.code("torch"))["initialize"]):
        model = stack(nn.SiLU, 3, 8)
        torch.manual_seed(1)
        filled.append(nn.utils.parameters_to_vector(fill(model).parameters()).detach().numpy())
    assert filled[0] == near(filled[1], rel=1e-6)


@needs_torch
def test_the_network_of_the_guide_trains():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guide.md").read_text(encoding="utf-8"), re.S)
    [losses] = [run_module(block) for block in blocks if "sg.initialize" in block]
    assert losses["after"] < losses["before"] / 5


def test_the_command_gives_the_numbers_and_keeps_a_file_on_failure(tmp_path):
    target = tmp_path / "plan.json"
    for phi, status in (("max(x, x/2)", 0), ("softplus", 2)):
        result = CliRunner().invoke(main, ["initialize", phi, "--depth", "9", "--activity", "2", "-o", str(target)])
        plan = json.loads(target.read_text(encoding="utf-8"))
        assert (result.exit_code, plan["weight_var"], plan["q"]) == near((status, 1.6, 3.2), rel=1e-14)


def other_models():
    from torch import nn

    class Skip(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    def linear():
        return nn.Linear(8, 8)

    shared, tied = linear(), linear()
    tied.bias = shared.bias
    return {
        "another activation": stack(nn.GELU, 2, 8),
        "no activation": nn.Sequential(linear(), linear()),
        "a norm": nn.Sequential(linear(), nn.BatchNorm1d(8), nn.SiLU(), linear()),
        "a norm at the end": nn.Sequential(linear(), nn.SiLU(), nn.LayerNorm(8)),
        "dropout, switched off": nn.Sequential(linear(), nn.SiLU(), nn.Dropout(0.1), linear()).eval(),
        "a skip": nn.Sequential(linear(), nn.SiLU(), Skip(linear(), nn.SiLU()), linear()),
        "a skip round it all": Skip(linear(), nn.SiLU(), linear()),
        "a convolution": nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), linear()),
        "no bias": nn.Sequential(linear(), nn.SiLU(), nn.Linear(8, 8, bias=False), nn.SiLU()),
        "one layer twice": nn.Sequential(shared, nn.SiLU(), shared),
        "one bias twice": nn.Sequential(shared, nn.SiLU(), tied),
        "computed weights": nn.Sequential(nn.utils.parametrizations.weight_norm(linear()), nn.SiLU()),
        "no layer": nn.SiLU(),
    }


@needs_torch
def test_any_other_model_is_left_as_it_was():
    import torch

    plan = sg.initialize("silu", depth=10)
    for name, model in other_models().items():
        before, seed = copy.deepcopy(model.state_dict()), torch.get_rng_state()
        with pytest.raises(sg.ArgumentError, match="left as it was"):
            plan.apply(model)
        assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items()), name
        assert torch.equal(seed, torch.get_rng_state())


def test_the_lines_for_jax():
    jax = pytest.importorskip("jax")
    plan = sg.initialize("gelu", depth=50)
    made = run_module(plan.code("jax"))
    found = [
        made[name](jax.random.key(0), (200, 300)).var() for name in ("first_kernel_init", "kernel_init", "bias_init")
    ]
    assert np.array(found) == near([plan.input_weight_var / 200, plan.weight_var / 200, plan.bias_var], rel=0.03)
