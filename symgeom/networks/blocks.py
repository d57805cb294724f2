"""The blocks that users build networks from: each is a record of `parts`, with the methods of `Block`."""

from symgeom.networks import parts


class Block(parts.Part):
    """What every block can do."""


class Dense(parts.Dense, Block):
    """A dense layer with weights N(0, weight_var/fan_in) and biases N(0, bias_var).

    Each variance is a number or, for `.laws`, a name.

    >>> sg.Dense(1.7, bias_var=0.08)
    Dense(1.7, 0.08)
    """


class RMSNorm(parts.RMSNorm, Block):
    """Divides each input by the root mean square of its neurons. There is no learnt gain, and no ε.

    >>> sg.RMSNorm()
    RMSNorm()
    """


class LayerNorm(parts.LayerNorm, Block):
    """Takes from each input the mean of its neurons, then acts as `RMSNorm`.

    >>> sg.LayerNorm()
    LayerNorm()
    """


class Dropout(parts.Dropout, Block):
    """Drops each neuron with probability `rate`, and divides the others by 1 − rate.

    Two inputs get independent masks, even if they are equal. A curve keeps one mask.

    >>> sg.Dropout(rate=0.1)
    Dropout(0.1)
    """


class Serial(parts.Serial, Block):
    """Its parts one after another. A part is a block, or anything that `derive` takes.

    >>> sg.Serial(*[sg.Serial(sg.Dense(2), "relu")] * 10, sg.Dense(1))
    Serial(*[Dense(2), 'relu'] * 10, Dense(1))
    """


class Residual(parts.Residual, Block):
    """skip·x + branch(x), where the branch is the parts one after another, and holds a Dense.

    >>> sg.Residual(sg.RMSNorm(), sg.Dense(1.7, 0.08), "gelu", sg.Dense(0.2), skip=0.9)
    Residual(RMSNorm(), Dense(1.7, 0.08), 'gelu', Dense(0.2), skip=0.9)
    """
