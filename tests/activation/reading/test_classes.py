"""Pasted classes, against the same text run by PyTorch."""

import pytest
from dialects import POINTS, values_of
from support import near

import symgeom as sg
from symgeom.activation.reading.reader import read

HEAD = "import torch\nfrom torch import nn, sin\nfrom torch.nn import Parameter\nimport torch.nn.functional as F\n"
SNAKE = """
class Snake(nn.Module):
    "A note."
    def __init__(self, channels, alpha=0.5, in_logs=False):
        super(Snake, self).__init__()
        self.in_logs = in_logs
        if self.in_logs:
            self.alpha = Parameter(torch.zeros(channels) + alpha)
        else:
            self.alpha = Parameter(torch.ones(channels) * alpha)
        self.alpha.requires_grad = False
        self.register_buffer("eps", torch.tensor(0.125), persistent=False)
    def forward(self, x):
        alpha = self.alpha.unsqueeze(0)
        if self.in_logs:
            alpha = torch.exp(alpha)
        return x + sin(x * alpha) ** 2 / (alpha + self.eps)
    def extra_repr(self):
        return f"{self.alpha}"
"""
NESTED = """
class Gate(nn.Module):
    def __init__(self, inplace=True):
        super().__init__()
        self.relu = nn.ReLU6(inplace=inplace)
    def forward(self, x):
        return self.relu(x + 3) / 6
class Outer(nn.Module):
    def __init__(self, inplace=True, **kwargs):
        super().__init__(**kwargs)
        self.gate = Gate(inplace=inplace)
    def forward(self, x):
        return x * self.gate(x)
"""
SCOPES = """
alpha = 3
class Scopes(nn.Module):
    k: float = 2.0
    twice = 2 * k
    def __init__(self, alpha=5):
        super().__init__()
        self.a = nn.Parameter(torch.Tensor([alpha * self.twice]))
    def forward(self, x):
        return alpha * x + self.a + self.inner(x)
    def inner(self, t):
        return mish(t)
def mish(x):
    return x**3
"""


@pytest.mark.parametrize(
    ("text", "call"), [(SNAKE, "Snake(1)"), (SNAKE, "Snake(1, 2, True)"), (NESTED, "Outer()"), (SCOPES, "Scopes()")]
)
def test_a_class_means_what_it_does_in_pytorch(text, call):
    torch, namespace = pytest.importorskip("torch"), {}
    exec(HEAD + text, namespace)
    expected = eval(call, namespace).double()(torch.tensor(POINTS, dtype=torch.float64)).flatten().tolist()
    assert values_of(read(HEAD + text + call).expr) == near(expected, rel=1e-13, abs=1e-15)


def module(setup, result):
    return f"class A(nn.Module):\n def __init__(self, w):\n  {setup}\n def forward(self, x):\n  return {result}"


def test_a_class_alone_has_its_defaults_and_free_parameters():
    assert read(SNAKE).expr == read(SNAKE + "Snake(64)").expr
    assert read(module("self.w0 = w", "torch.sin(self.w0*x)")).expr == read("sin(w*x)").expr


def test_a_method_sees_a_global_as_it_is_at_the_call():
    assert read("k = 3\n" + module("pass", "k*x") + "\nm = A(1)\nk = 4\nm(x)").expr == read("4*x").expr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (module("self.a = nn.Parameter(torch.randn(1))", "self.a*x"), "randn"),
        (module("self.a = nn.Parameter(torch.Tensor(1))", "self.a*x"), "holds no value"),
        (module("self.a = torch.tensor([1., 2.])", "self.a*x"), "not a formula"),
        (module("self.a = torch.ones(1); nn.init.constant_(self.a, 2)", "self.a*x"), "no meaning"),
        (module("self.r = nn.ReLU(True)", "self.r(x) + x"), "in place"),
        (module("self.a = torch.ones(1); self.b = self.a.mul_(2)", "self.a*x"), "in place"),
        (module("pass", "x if self.training else 2*x"), "does not set self.training"),
        (module("pass", "x.view(-1, 1)*x"), "view"),
        (module("return 1", "x"), "may not return"),
        (module("pass", "x") + "\n def __getattr__(self, name): return 2", "cannot tell"),
        (module("pass", "x") + "\n def __call__(self, x): return 2*x", "one of the methods"),
        (module("pass", "x").replace("Module", "ReLU"), "inherits"),
    ],
)
def test_what_is_not_understood_is_refused(text, cause):
    with pytest.raises(sg.ReadingError, match=cause):
        read(text)
