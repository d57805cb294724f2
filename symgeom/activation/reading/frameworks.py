"""What a name means under each prefix, with that library's own signature and defaults.

A line is `signature = formula`. Without a formula it is our function of that name, given the arguments in order, less
those in INERT. A capitalised name is a layer: its constructor has the signature, and its input is x. A cast is `+a`,
which makes a number of a truth value.
"""

# These say how a value is computed or stored, and never what it is.
INERT = ("inplace", "name", "device", "dtype", "requires_grad", "copy")

# Functions of one argument on which all libraries agree, taken under every prefix.
UNIVERSAL = """
    abs absolute fabs sign sgn square sqrt rsqrt cbrt exp exp2 expm1 log log1p log2 log10 sin cos tan sinh cosh tanh
    asin acos atan asinh acosh atanh arcsin arccos arctan arcsinh arccosh arctanh erf erfc ndtr expit logistic sigmoid
    log_sigmoid relu relu6 elu selu silu swish mish softplus softsign hard_swish hard_silu hard_tanh tanh_shrink
    sparse_plus sparse_sigmoid
""".split()

_ARRAYS = """
    add(a, b, /) = a + b
    subtract(a, b, /) = a - b
    multiply(a, b, /) = a*b
    divide(a, b, /) = a/b
    true_divide(a, b, /) = a/b
    negative(a, /) = -a
    positive(a, /) = a
    reciprocal(a, /) = 1/a
    pow(a, b, /)
    power(a, b, /)
    float_power(a, b, /) = a**b
    maximum(a, b, /)
    minimum(a, b, /)
    fmax(a, b, /) = max(a, b)
    fmin(a, b, /) = min(a, b)
    logaddexp(a, b, /)
    hypot(a, b, /) = sqrt(a**2 + b**2)
    copysign(a, b, /) = abs(a)*where(b < 0, -1, 1)
    heaviside(a, values)
    sinc(a, /) = sin(pi*a)/(pi*a)
    where(condition, a, b, /)
    greater(a, b, /) = a > b
    greater_equal(a, b, /) = a >= b
    less(a, b, /) = a < b
    less_equal(a, b, /) = a <= b
    not_equal(a, b, /) = a != b
    logical_and(a, b, /) = a and b
    logical_or(a, b, /) = a or b
    logical_not(a, /) = not a
    bitwise_and(a, b, /) = a and b
    bitwise_or(a, b, /) = a or b
    bitwise_not(a, /) = ~a
    zeros_like(like, /, dtype='', *, device='') = 0
    ones_like(like, /, dtype='', *, device='') = 1
    full_like(like, /, fill_value, dtype='', *, device='') = fill_value
    float32(a, /) = +a
    float64(a, /) = +a
"""
_SHORT_NAMES = """
    sub(a, b, /) = a - b
    mul(a, b, /) = a*b
    div(a, b, /) = a/b
    neg(a, /) = -a
    gt(a, b, /) = a > b
    ge(a, b, /) = a >= b
    lt(a, b, /) = a < b
    le(a, b, /) = a <= b
    eq(a, b, /) = a == b
    ne(a, b, /) = a != b
    max(a, b, /)
    min(a, b, /)
"""
_NUMPY = """
    clip(a, /, a_min=None, a_max=None, *, min=-inf, max=inf) = clip(clip(a, a_min, a_max), min, max)
    equal(a, b, /) = a == b
    invert(a, /) = ~a
    isnan(a, /) = 0
    array(a, /, dtype=None) = a if dtype is None else +a
    asarray(a, /, dtype=None) = a if dtype is None else +a
    copy(a, /) = a
"""
_SPECIAL = """
    log_ndtr(a, /) = log(Phi(a))
    log_expit(a, /) = log_sigmoid(a)
    logit(a, /) = log(a/(1 - a))
    erfcx(a, /) = exp(a**2)*erfc(a)
"""
_NORMAL = """
    cdf(x, loc=0, scale=1) = Phi((x - loc)/scale)
    sf(x, loc=0, scale=1) = Phi((loc - x)/scale)
    pdf(x, loc=0, scale=1) = normal_pdf((x - loc)/scale)/scale
"""
_MATH = """
    log(x, base=e, /)
    pow(a, b, /)
    hypot(a, b, /) = sqrt(a**2 + b**2)
    copysign(a, b, /) = abs(a)*where(b < 0, -1, 1)
"""
_TORCH = """
    add(input, other, *, alpha=None) = input + (other if alpha is None else alpha*other)
    sub(input, other, *, alpha=1) = input - alpha*other
    rsub(input, other, *, alpha=1) = other - alpha*input
    addcmul(input, tensor1, tensor2, *, value=1) = input + value*tensor1*tensor2
    addcdiv(input, tensor1, tensor2, *, value=1) = input + value*tensor1/tensor2
    lerp(input, end, weight) = input + weight*(end - input)
    pow(input, exponent)
    clamp(input, min=None, max=None)
    clip(input, min=None, max=None)
    clamp_min(input, min) = clip(input, min)
    clamp_max(input, max) = clip(input, None, max)
    masked_fill(input, mask, value) = where(mask, value, input)
    celu(input, alpha=1)
    prelu(input, weight)
    hardshrink(input, lambd=0.5)
    threshold(input, threshold, value)
    tensor(data, *, dtype='', device='', requires_grad=False) = data
    as_tensor(data, dtype='', device='') = data
    isnan(input) = 0
"""
# From its default up, PyTorch's threshold only guards against overflow: the step that it makes is below 3e-9.
_SOFTPLUS = "softplus(x, beta) if threshold >= 20 else where(beta*x > threshold, x, softplus(x, beta))"
_GELU = "gelu(x) if approximate == 'none' else gelu_tanh(x) if approximate == 'tanh' else refuse('has no such form')"
_RRELU = "refuse('is not a fixed function: it is random in training') if training else rrelu(input, lower, upper)"
_PRELU = "prelu(x, init) if num_parameters == 1 else refuse('is not one function: it has a slope for each channel')"
_FUNCTIONAL = f"""
    celu(input, alpha=1, inplace=False)
    elu(input, alpha=1, inplace=False)
    gelu(x, /, *, approximate='none') = {_GELU}
    hardshrink(input, lambd=0.5)
    hardsigmoid(input, inplace=False)
    hardswish(input, inplace=False)
    hardtanh(input, min_val=-1, max_val=1, inplace=False)
    leaky_relu(input, negative_slope=0.01, inplace=False)
    mish(input, inplace=False)
    prelu(input, weight)
    relu(input, inplace=False)
    relu6(input, inplace=False)
    rrelu(input, lower=1/8, upper=1/3, training=False, inplace=False) = {_RRELU}
    selu(input, inplace=False)
    silu(input, inplace=False)
    softplus(x, /, beta=1, threshold=20) = {_SOFTPLUS}
    softshrink(input, lambd=0.5)
    threshold(input, threshold, value, inplace=False)
"""
_TORCH_LAYERS = f"""
    CELU(alpha=1, inplace=False)
    ELU(alpha=1, inplace=False)
    GELU(approximate='none') = {_GELU}
    Hardshrink(lambd=0.5)
    Hardsigmoid(inplace=False)
    Hardswish(inplace=False)
    Hardtanh(min_val=-1, max_val=1, inplace=False)
    Identity()
    LeakyReLU(negative_slope=0.01, inplace=False)
    LogSigmoid()
    Mish(inplace=False)
    PReLU(num_parameters=1, init=0.25, device='', dtype='') = {_PRELU}
    RReLU(lower=1/8, upper=1/3, inplace=False)
    ReLU(inplace=False)
    ReLU6(inplace=False)
    SELU(inplace=False)
    SiLU(inplace=False)
    Sigmoid()
    Softplus(beta=1, threshold=20) = {_SOFTPLUS}
    Softshrink(lambd=0.5)
    Softsign()
    Tanh()
    Tanhshrink()
    Threshold(threshold, value, inplace=False)
"""
_METHODS = """
    where(a, condition, other) = where(condition, a, other)
    astype(a, dtype, copy=True) = +a
    to(a, dtype=None, *, device='') = a if dtype is None else +a
    type(a, dtype) = +a
    type_as(a, like) = +a
    float(a) = +a
    double(a) = +a
    int(a)
    long(a) = int(a)
    clone(a) = a
    copy(a) = a
    detach(a) = a
    contiguous(a) = a
"""
# The operations that PyTorch's dispatcher sees, where they differ from the functions above.
_ATEN = """
    elu(x, alpha=1, scale=1, input_scale=1) = scale*where(x > 0, x, alpha*expm1(input_scale*x))
    log_sigmoid_forward(x) = log_sigmoid(x)
    prelu_kernel(x, weight) = prelu(x, weight)
    rrelu_with_noise(x, noise, lower=1/8, upper=1/3, training=False) = rrelu(x, lower, upper)
    index_put(x, mask, values) = where(mask, values, x)
    index(x, mask) = x
    copy(x, source) = source
    fill(x, value) = value
    zero(x) = 0
"""
_JAX = """
    celu(x, alpha=1)
    elu(x, alpha=1)
    gelu(x, approximate=True) = gelu_tanh(x) if approximate else gelu(x)
    hard_sigmoid(x)
    identity(x)
    leaky_relu(x, negative_slope=0.01)
    squareplus(x, b=4)
"""
_UNCLEAR_GELU = """
    gelu(x, approximate=None) = refuse('is exact in some libraries and not in Flax: write gelu or gelu_tanh')
"""
_LAX = """
    clamp(min, x, max) = clip(x, min, max)
    integer_pow(x, y) = x**y
    select(pred, on_true, on_false) = where(pred, on_true, on_false)
    select_n(which, on_false, on_true, /) = where(which, on_true, on_false)
    stop_gradient(x) = x
"""
_TENSORFLOW = """
    clip_by_value(t, clip_value_min, clip_value_max, name='') = clip(t, clip_value_min, clip_value_max)
    cast(x, dtype, name='') = +x
    constant(value, dtype='') = value
"""
_TENSORFLOW_NN = """
    gelu(features, approximate=False, name='') = gelu_tanh(features) if approximate else gelu(features)
    leaky_relu(features, alpha=0.2, name='')
    silu(features, beta=1)
    swish(features, beta=1)
"""
_KERAS_RELU = "clip(where(x > threshold, x, 0), None if max_value is None else 0, max_value) - {}*relu(threshold - x)"
_KERAS = f"""
    celu(x, alpha=1)
    elu(x, alpha=1)
    exponential(x)
    gelu(x, approximate=False) = gelu_tanh(x) if approximate else gelu(x)
    hard_shrink(x, threshold=0.5)
    hard_sigmoid(x)
    leaky_relu(x, negative_slope=0.2)
    linear(x)
    relu(x, negative_slope=0, max_value=None, threshold=0) = {_KERAS_RELU.format("negative_slope")}
    soft_shrink(x, threshold=0.5)
    squareplus(x, b=4)
    threshold(x, threshold, default_value)
"""
_KERAS_OPERATIONS = """
    cast(x, dtype) = +x
    clip(x, x_min, x_max)
    gelu(x, approximate=True) = gelu_tanh(x) if approximate else gelu(x)
    relu(x)
"""
_TF_KERAS = """
    hard_sigmoid(x) = refuse('has slope 0.2 in Keras 2, 1/6 in Keras 3: write clip(0.2*x + 0.5, 0, 1) or hardsigmoid')
"""
_KERAS_LAYERS = f"""
    ELU(alpha=1, *, name='')
    LeakyReLU(negative_slope=0.3, *, alpha=None, name='') = leaky_relu(x, negative_slope if alpha is None else alpha)
    ReLU(max_value=None, negative_slope=0, threshold=0, *, name='') = {_KERAS_RELU.format("negative_slope")}
"""
_KERAS_BACKEND = f"""
    cast(x, dtype) = +x
    clip(x, min_value, max_value)
    elu(x, alpha=1)
    hard_sigmoid(x) = clip(0.2*x + 0.5, 0, 1)
    maximum(x, y)
    minimum(x, y)
    pow(x, a)
    relu(x, alpha=0, max_value=None, threshold=0) = {_KERAS_RELU.format("alpha")}
    sqrt(x) = sqrt(relu(x))
"""

_TENSORS = _ARRAYS + _SHORT_NAMES + _SPECIAL + _TORCH
METHODS = _TENSORS + _METHODS
ATEN = _TENSORS + _FUNCTIONAL + _ATEN

# Of two lines with one name, the later holds.
_PREFIXES = {
    "numpy np jax.numpy jnp": _ARRAYS + _NUMPY,
    "scipy.special sp.special special jax.scipy.special jsp.special torch.special": _SPECIAL,
    "scipy.stats.norm sp.stats.norm stats.norm norm jax.scipy.stats.norm": _NORMAL,
    "math mpmath mp": _MATH,
    "torch": _TENSORS,
    "torch.nn.functional nn.functional F": _FUNCTIONAL,
    "torch.nn": _TORCH_LAYERS,
    "nn": _JAX + _UNCLEAR_GELU + _TORCH_LAYERS,
    "jax.nn flax.linen linen flax.nnx nnx": _JAX,
    "jax.lax lax": _ARRAYS + _SHORT_NAMES + _LAX,
    "tensorflow tf tensorflow.math tf.math": _ARRAYS + _TENSORFLOW,
    "tensorflow.nn tf.nn": _TENSORFLOW_NN,
    "keras.activations": _KERAS,
    "tensorflow.keras.activations tf.keras.activations activations": _KERAS + _TF_KERAS,
    "keras.ops keras.ops.nn": _ARRAYS + _KERAS + _KERAS_OPERATIONS,
    "ops": _ARRAYS + _KERAS + _KERAS_OPERATIONS + _UNCLEAR_GELU,
    "keras.layers tensorflow.keras.layers tf.keras.layers layers": _KERAS_LAYERS,
    "keras.backend tensorflow.keras.backend tf.keras.backend K": _KERAS_BACKEND,
}
TABLES = {prefix: table for prefixes, table in _PREFIXES.items() for prefix in prefixes.split()}
# Under these, names are those of a bare formula.
SYMPY = ("sympy", "sp", "sym")
