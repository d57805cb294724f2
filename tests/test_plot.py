"""What the pictures draw."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import near

import symgeom as sg

BLOCK = sg.Residual(sg.RMSNorm(), sg.Dense(2), "erf", sg.Dense(0.5, 0.1))


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_the_iterates_climb_the_correlation_map_to_its_fixed_point():
    net = sg.MeanField("erf", 4, 0.3)
    point, drawn = net.fixed_point(), lines(sg.plot.correlation_map(net, Figure().subplots(), depth=200))
    c, following = drawn["map"].T
    assert following == near((4 * net.laws.kernel(q1=point.q, q2=point.q, c=c) + 0.3) / point.q, abs=1e-11)
    assert drawn["200 iterates"][-1] == near([point.correlation] * 2, abs=1e-3)


def test_the_correlation_map_of_a_growing_stream_changes_with_depth():
    drawn = lines(sg.plot.correlation_map(BLOCK, Figure().subplots(), start=0, depth=9))
    assert drawn["map 1"][0, 1] == near(BLOCK.propagate(1, overlap=0).overlap[1], rel=1e-12)
    assert drawn["map 9"][0, 1] < drawn["map 1"][0, 1] / 2


def test_the_correlation_depth_peaks_at_the_edge():
    drawn = lines(sg.plot.depth_scales("erf", Figure().subplots(), bias_var=0.1))
    weights, depths = drawn["correlation"].T
    assert weights[np.argmax(depths)] == near(drawn["edge of chaos"][0, 0], abs=0.04)


def test_the_phase_diagram_shows_what_a_smaller_start_reaches():
    ax = sg.plot.phase_diagram("gelu", Figure().subplots(), (2.49, 2.51), (0.009, 0.011), cells=2)
    assert legend(ax) == ["ordered", "from a smaller start"]


def test_a_block_is_drawn_from_the_inputs_that_were_measured():
    measured = BLOCK.simulate(50, 4, 3, activity=2, overlap=-0.3)
    drawn = lines(sg.plot.against_depth(BLOCK, "overlap", Figure().subplots(), measured))
    assert drawn["mean field"][:, 1] == near(BLOCK.propagate(4, 2, -0.3).overlap, abs=1e-12)
    with pytest.raises(sg.ArgumentError, match="another curve"):
        sg.plot.against_depth(BLOCK, "metric", Figure().subplots(), BLOCK.simulate(50, 4, 3, dimension=2))
