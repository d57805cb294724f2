"""Text as frameworks and papers write it."""

import pytest
import sympy as sp
from support import data

import symgeom as sg
from symgeom.activation.reading import agreement
from symgeom.activation.reading.parser import parse, sides
from symgeom.activation.reading.reader import exact_number, read

SPELLINGS = data("spellings")


def rows(table):
    return [tuple(part.strip().replace("⏎", "\n") for part in line.split("⇒")) for line in table.strip().split("\n")]


SAME = rows(r"""
f(x) = x\sigma(\beta x) \text{ where } \beta = 1.5 \text{ and } \sigma(z) = (1+\exp(-z))^{-1} ⇒ silu(x, 1.5)
x + \frac{1}{a}\sin^2(ax), \quad a = 2 ⇒ snake(x, 2)
\begin{align} f(x) &= x\sigma(x) \\ &= \frac{x}{1+e^{-x}} \label{eq:f} \end{align} ⇒ silu
\text{GELU}(x) \approx 0.5x\left(1+\tanh\left[\sqrt{2/\pi}\left(x+0.044715x^3\right)\right]\right) ⇒ gelu_tanh
\sigma(x) = \max(0,x) ⇒ relu
\text{My-Act}_{\beta}(t) := t^3 ⇒ x^3
f(\alpha, x) = \max(x,\alpha x) ⇒ max(x, alpha*x)
g(t; a) = a t ⇒ a*x
\left\{\begin{array}{ll} x & \mbox{if $x>0$} \\[2pt] \alpha x & x \le 0 \end{array}\right. ⇒ leaky_relu(x, alpha)
\begin{cases} x & x > 1 \text{ or } x < -1 \\ 0 & \text{o.w.} \end{cases} ⇒ hardshrink(x, 1)
x \mathbb{1}_{[0,\infty)}(x) ⇒ relu
x \mathbb{1}_{x>0}(x) ⇒ relu
x[x>0] + \mathbb{1}_{\{x\le0\}}(e^x-1) ⇒ elu
{\displaystyle \operatorname {f} (x)\doteq x{\sigma}(x) + {\text{erf}}({\frac {x}{2}})} ⇒ silu(x) + erf(x/2)
{\begin{cases}0&{\text{if }}x\leq 0\\x&{\text{otherwise}}\end{cases}} = x{\textbf {1}}_{x>0} ⇒ relu
\frac{x}{\sigma}(1 + x) + \tanh{x}(1 + x) ⇒ x*(1 + x)/sigma + tanh(x)*(1 + x)
```python⏎def f(x):⏎    return x**2⏎``` ⇒ x^2
f(x) = x if x > 0, 0.1x otherwise ⇒ leaky_relu(x, 0.1)
y = 1 if x = 1 or x > 2⏎  = 2 if 0 < x < 1⏎  = x otherwise ⇒ where(x > 2, 1, where(0 < x < 1, 2, x))
y &= 2\left(x \right. \\ &\quad \left. - x^3\right) ⇒ 2*(x - x^3)
e^-|x| + x^+\alpha ⇒ exp(-abs(x)) + alpha*relu(x)
x^+ - 1 ⇒ relu(x) - 1
x_+ - a ⇒ relu(x) - a
(x - 1)^2_+ ⇒ relu2(x - 1)
2e^-x + 1e^{-2x} + x/(2*e) ⇒ 2*exp(-x) + exp(-2*x) + x*exp(-1)/2
xe^{-x^2} ⇒ x*exp(-x^2)
\tanh \beta x + \sin^2 x + \ln\cosh x ⇒ tanh(beta*x) + sin(x)^2 + log(cosh(x))
\sinh^{-1}(x) ⇒ asinh(x)
\frac x2 + \frac1{1+x^2} + \sqrt2x ⇒ x/2 + 1/(1 + x^2) + sqrt(2)*x
\text{ELU}_\alpha(x) + \text{ReLU}6(x) + {\rm ReLU}(x) ⇒ elu(x, alpha) + relu6(x) + relu(x)
\sigma x + \sigma^2 ⇒ sigma*x + sigma**2
\alpha_px + \alpha_{\max} ⇒ alpha_p*x + alpha_max
||x|-1| + |x| ⇒ abs(abs(x) - 1) + abs(x)
2x(x + 1)**2 ⇒ 2*x*(x + 1)**2
2x*((x > 1) | (x < -1) | (x > 5)) ⇒ 2*hardshrink(x, 1)
x.^2 ⇒ x*x
y = x⏎+ 1 ⇒ x + 1
y = a*x; a = 0.2 ⇒ x/5
alpha = 0.2; max(x, alpha*x) ⇒ leaky_relu(x, 0.2)
LeakyReLU(negative_slope=0.2, inplace=True) ⇒ leaky_relu(x, 0.2)
ELU(0.5) ⇒ elu(x, 0.5)
2ELU(0.5)(x) ⇒ 2*elu(x, 0.5)
Softplus(x) - Softplus(0) ⇒ softplus(x) - log(2)
nn.Softplus(beta=2, threshold=20) ⇒ softplus(x, 2)
nn.Softplus(1, 5) ⇒ where(x > 5, x, softplus(x))
nn.Tanh(x) ⇒ tanh
silu(x, False) ⇒ silu
gelu(x, approximate='tanh') ⇒ gelu_tanh
partial(F.leaky_relu, negative_slope=0.2) ⇒ leaky_relu(x, 0.2)
keras.activations.gelu ⇒ gelu
keras.ops.gelu ⇒ gelu_tanh
keras.activations.leaky_relu ⇒ leaky_relu(x, 0.2)
keras.activations.relu(x, 0.1, 6) ⇒ min(leaky_relu(x, 0.1), 6)
keras.layers.ReLU(6, threshold=1, negative_slope=0.5) ⇒ where(x > 1, min(x, 6), (x - 1)/2)
K.hard_sigmoid(x) ⇒ clip(x/5 + 1/2, 0, 1)
tf.nn.gelu(x, True) ⇒ gelu_tanh
x * norm.cdf(x) ⇒ gelu
torch.max(x, torch.zeros_like(x)) ⇒ relu
np.clip(x, -np.inf, 1) + torch.clamp(x, max=float('inf')) ⇒ min(x, 1) + x
x * F.relu6(x + 3, inplace=True) / 6 ⇒ hardswish
x.mul_(x.sigmoid()) ⇒ silu
(input > 0).to(input.dtype) * input ⇒ relu
def forward(self, t):⏎    "A note."⏎    y = F.softplus(t)  # é⏎    y *= self.k⏎    return t * y ⇒ k*x*softplus(x)
import numpy as np⏎def f(x, a, b=2):⏎    if x > 0:⏎        return b*x⏎    return a*x ⇒ where(x > 0, 2*x, a*x)
lambda a, b: F.silu(a)*b ⇒ silu(x1)*x2
\mathrm{GLU}(x_1, x_2) = x_1 \otimes \sigma(x_2) ⇒ x1*sigmoid(x2)
SwiGLU ⇒ x1*sigmoid(x1)*x2
\text{GEGLU}(x_1, x_2) ⇒ x1*Phi(x1)*x2
((x > 1) + (x < -1)).float()*x ⇒ hardshrink(x, 1)
(x > 0).float() + (x > 1).to(x.dtype) ⇒ step(x) + step(x - 1)
[x > 0] + [x > 1] + 𝟙(x > 2) ⇒ step(x) + step(x - 1) + step(x - 2)
x + (x > 0) + (x > 1) ⇒ x + step(x) + step(x - 1)
(x > 0) - (x > 1) ⇒ step(x) - step(x - 1)
x*((x > 0) != (x > 1)) ⇒ where(0 < x <= 1, x, 0)
np.piecewise(x, [x < 0, x >= 0, x > 1], [lambda x: 0.1*x, lambda x: x, 1]) ⇒ min(leaky_relu(x, 0.1), 1)
jnp.piecewise(x, [x < -1], [jnp.tanh, lambda t: t**2]) ⇒ where(x < -1, tanh(x), x^2)
np.select([x < 0, x < 1], [0, x], default=1) ⇒ clip(x, 0, 1)
from jax.nn import gelu⏎gelu(x) ⇒ gelu_tanh
def swish(x): return x*gate(x)⏎def gate(x): return 1/(1 + np.exp(-x)) ⇒ silu
def f(alpha, x): return np.where(x > 0, x, alpha*x) ⇒ leaky_relu(x, alpha)
def f(a, b, x): return a*x + b ⇒ a*x + b
def f(h, beta): return h*torch.sigmoid(beta*h) ⇒ silu(x, beta)
def f(h1, h2): return h1*h2**2 ⇒ x1*x2^2
def f(gate, x): return F.silu(gate)*x ⇒ swiglu
lambda h, t, s: s*max(h - t, 0) ⇒ s*relu(x - t)
def f(beta, z): return z*expit(beta*z) ⇒ silu(x, beta)
def f(h, z): return h*torch.sigmoid(z) ⇒ x1*sigmoid(x2)
lambda gate, hidden: F.silu(gate)*hidden ⇒ swiglu
lambda w1x, w3x: F.silu(w1x)*w3x ⇒ swiglu
def f(y, k): return np.tanh(k*y) ⇒ tanh(k*x)
def f(x2, x1, beta): return F.silu(beta*x1)*x2 ⇒ beta*swiglu(x1, x2, beta)
tanh(x₁)·x₂ ⇒ tanh(x1)*x2
""")
REFUSED = rows(r"""
x\,S(\beta x) ⇒ unknown function
x*s(1.7*x) ⇒ unknown function
\text{SwiGLU}(x, W, V) = \text{Swish}_1(xW) \otimes xV ⇒ weight matrix
f(x) = \tanh(x) = x ⇒ not equal
\text{GELU}(x) = x\Phi(x) \approx x\sigma(1.702x) ⇒ position 27.*approximate
f'(x) = x ⇒ derivative
f(t) = x t ⇒ x is not this function's argument
x + \foo ⇒ unknown command.*foo.*position 5
\operatorname{foo} x ⇒ unknown function 'foo'
\phi\left(x+1\right) ⇒ unknown function 'phi'
\mathbb{E}[x] ⇒ unknown function 'E'
x \text{ for all inputs} ⇒ not a formula
\begin{cases} x & x > 0 \\ 0 & \text{otw} \end{cases} ⇒ otw is not a condition
x \quad (x>0) ⇒ position 9
x\sigma(x) \qquad (3) ⇒ only a definition
x, a = 2 ⇒ does not use it
x_+ - x_- ⇒ two conventions
\alpha_+ x ⇒ positive part
ae^x ⇒ ambiguous
z + az ⇒ ambiguous
g(t) = t + at ⇒ ambiguous
2½x ⇒ ambiguous
|2|x|-1| ⇒ ambiguous
√2x ⇒ brackets
\sin x^2 ⇒ brackets
a[0]*x ⇒ index
x % 2 ⇒ not a formula
x > 0 & x < 1 ⇒ its own brackets
leaky_relu(0.2) ⇒ the input comes first
torch.max(x, 0) ⇒ along an axis
np.max(x, 0) ⇒ not an elementwise function
np.log(x, 2) ⇒ wrong arguments
F.relu(x, 0.2) ⇒ inplace must be True or False
tf.nn.elu(x, 0.2) ⇒ wrong arguments
torch.div(x, 2, rounding_mode='floor') ⇒ rounding_mode
x.to(torch.int32) ⇒ int32
x * F.relu(x, inplace=True) ⇒ position 5.*in place
x * nn.ReLU(True)(x) ⇒ in place
foo.tanh(x) ⇒ unknown prefix 'foo'
mx.clip(x, 0) ⇒ unknown prefix 'mx'
self.relu(x) ⇒ could be any function
import cupy as np⏎np.tanh(x) ⇒ no meaning
nn.gelu(x) ⇒ Flax
tf.keras.activations.hard_sigmoid ⇒ Keras 2
nn.PReLU(3) ⇒ each channel
F.rrelu(x, training=True) ⇒ random
nn.Softmax(dim=1) ⇒ mixes
F.glu(x) ⇒ our own is plain glu
x/(1/0) ⇒ divides by zero
(2*x).sigmoid ⇒ must be called
def g(t): return t.relu_()⏎x*g(x) ⇒ in place
x^+ - x^- ⇒ two conventions
((x > 0) + (x > 1)).float() ⇒ their OR
m = x > 0⏎m += (x > 1)*(x < 2)⏎return m*x ⇒ their OR
torch.add(x.gt(0).to(x.device), torch.max(x > 1, x < -1)) ⇒ their OR
def f(a, b): return a + b⏎x*f(x > 0, ~(x < 1)) ⇒ their OR
((x > 0) ^ (x > 1)).float() ⇒ XOR
x * ~(x > 0).int() ⇒ flips its bits
x.type_as(x > 0) ⇒ takes its type
x.to((x > 0).dtype) ⇒ a type of float
x.long() ⇒ to integers
x // 2 ⇒ infinitely many jumps
np.select([x < 0], [x], foo=1) ⇒ a list of conditions
act = partial(F.relu, inplace=True)⏎return act(x) + x ⇒ in place
def f(x): return np.maximum(0, x)⏎def g(x): return 1.0*(x > 0) ⇒ defines f, g
def s(x): return expit(x)⏎def s_prime(x): return s(x)*(1 - s(x)) ⇒ defines s, s_prime
def g(t):⏎ t *= 2⏎ return t⏎def f(x):⏎ y = x + 1⏎ return g(y) + y ⇒ in place
lambda left, right: left*relu(right) ⇒ which is the input
def f(a, z): return z*expit(a*z) ⇒ which is the input
def f(a, b, z): return a*z + b ⇒ which is the input
def df(x): return f(x)*(1 - f(x))⏎def f(x): return expit(x) ⇒ defines df, f
def g(x): return expit(x)⏎def g_der(x): return g(x)*(1 - g(x)) ⇒ defines g, g_der
torch.zeros_like(x > 0) + (x > 0) + (x > 1) ⇒ takes its type
np.piecewise(x > 0, [x < 0], [0.5]) ⇒ takes its type
np.invert((x > 0)*1) ⇒ flips its bits
np.select([x > 0], [x < 3], False) + (x > 1) ⇒ their OR
def f(x): return x**2⏎y = f(3) ⇒ the constant 9
x + inf ⇒ not a finite number
""")


@pytest.mark.parametrize("spellings", SPELLINGS["same"], ids=lambda spellings: spellings[0])
def test_code_and_latex_give_the_laws_of_the_plain_form(spellings):
    first, *others = map(sg.derive, spellings)
    for laws in others:
        assert [formula.expr for formula in laws] == [formula.expr for formula in first]


@pytest.mark.parametrize(("_", "typed"), SPELLINGS["same_or_refused"])
def test_other_languages_are_refused(_, typed):
    with pytest.raises(sg.ReadingError, match="position"):
        read(typed)


@pytest.mark.parametrize(("typed", "names"), SPELLINGS["parameters"].items())
def test_names_of_parameters(typed, names):
    assert [parameter.name for parameter in read(typed).parameters] == names


@pytest.mark.parametrize(("typed", "clean"), SAME)
def test_same_function(typed, clean):
    assert read(typed).parameters == read(clean).parameters
    agreement.common(read(clean).expr, read(typed).expr)


@pytest.mark.parametrize(("typed", "cause"), REFUSED)
def test_refused_with_its_cause(typed, cause):
    with pytest.raises(sg.ReadingError, match=cause):
        read(typed)


def test_definitions_that_double_their_work_are_stopped():
    lines = ["f0 = lambda x: -x", *(f"f{n + 1} = lambda x: f{n}(f{n}(x))" for n in range(30)), "return f30(x)"]
    with pytest.raises(sg.ReadingError, match="size limit"):
        read("\n".join(lines))


def test_cases_that_cover_the_line_leave_no_gap():
    assert read(r"\begin{cases} x & x > 0 \\ e^x - 1 & x \le 0 \end{cases}").expr == read("elu").expr
    clipped = read(r"\begin{cases} x & |x| \le a \\ a & x > a \\ -a & x < -a \end{cases}").bind({"a": 1})
    assert sg.verify(clipped, digits=12).passed
    with pytest.raises(sg.ReadingError, match="no value for 0 < x < 1"):
        sg.derive(r"\begin{cases} x & x > 1 \\ 0 & x \le 0 \end{cases}")


def test_a_catalogue_name_is_kept_only_where_it_means_the_same():
    assert [read(typed).name for typed in ("nn.GELU()", "Leaky ReLU", "jax.nn.gelu")] == ["gelu", "leaky_relu", None]


def test_whatever_holds_an_activation_stands_for_it():
    laws = sg.derive("gelu")
    assert read(laws) is read(laws.activation) is laws.activation


def test_exact_numbers():
    assert [exact_number(value, "a") for value in (-0.1, "1e-3", "1/3", "½")] == [
        *map(sp.S, "-1/10 1/1000 1/3 1/2".split())
    ]
    for value in (float("inf"), float("nan"), "x", None, "1,5", "1e", "2.5E", "1e -3", "1e^-3", "1e^{-3}"):
        with pytest.raises(sg.ArgumentError, match="one real number"):
            exact_number(value, "a")


E, Cov, phi, D = sp.symbols("E Cov phi D", cls=sp.Function)
SCOPE = {
    "E": lambda f: E(f),
    "Cov": lambda f, g: Cov(f, g),
    "phi": lambda z: phi(z),
    "'": lambda function, count, argument: D(function(argument), count),
    "sigma_w": sp.S(3),
    "chi1": sp.S(5),
}


@pytest.mark.parametrize(
    ("typed", "clean"),
    rows(r"""
    \mathbb{E}\left[\varphi''(u)\phi^{\prime}(v)\right] ⇒ E(D(phi(u), 2)*D(phi(v), 1))
    𝔼[φ″(u)ϕ‴(v)] e ⇒ E(D(phi(u), 2)*D(phi(v), 3))*exp(1)
    \operatorname{Cov}[\phi'^2(u), phi^{(4)}(v)] ⇒ Cov(D(phi(u), 1)**2, D(phi(v), 4))
    \mathrm{E}\!\left[uv \tanh'(u)^2\right] ⇒ E(u*v*D(tanh(u), 1)**2)
    q(1+c)^2 + \sigma_w^2 \chi_1 + χ1 ⇒ q*(1 + c)**2 + 50
    0 < a < 1 and s >= 0 ⇒ Heaviside(a, 0)*Heaviside(1 - a, 0)*Heaviside(s, 1)
    """),
)
def test_a_scope_gives_names_and_functions(typed, clean):
    assert str(parse(typed, SCOPE)) == str(sp.sympify(clean, {"E": E}))


def test_an_equation_is_split_and_never_dropped():
    assert sides("E[elu(u, alpha=2)] == 0") == ["E[elu(u, alpha=2)] ", " 0"]
    assert sides("a <= 1") == ["a <= 1"]
    for typed in ("E[phi(u)] = 0", "a = 1", "f(x) = x"):
        with pytest.raises(sg.ReadingError, match="equation"):
            parse(typed, SCOPE)


@pytest.mark.parametrize("name", ["leak", "s", "freq", "omega_0", "alpha_p", "temperature"])
def test_a_second_argument_beside_x_is_a_parameter(name):
    assert [symbol.name for symbol in read(f"def f(x, {name}): return {name}*F.relu(x)**2").parameters] == [name]
    assert read(f"def f(x, gate): return F.silu(gate)*x*{name}").is_gated


def test_an_input_that_is_changed_under_another_name():
    with pytest.raises(sg.ReadingError, match="in place"):
        read("y = x\ny += 1\nreturn x*y")
