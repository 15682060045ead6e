from itertools import combinations, pairwise

import pytest

from sqlfe.features.records import Findings, Part
from sqlfe.report.html import charts, diagram
from sqlfe.report.summary import Summary, TableUse
from sqlfe.report.verdict import Verdict
from sqlfe.schema import Relationship


def test_two_classes_show_the_share_of_the_second():
    chart = charts.parts_chart([Part("a", 30, (0.9, 0.1)), Part("b", 10, (0.5, 0.5))], ("no", "yes"), "left")
    assert chart.measure == "left = yes"
    assert [(bar.value, bar.start, bar.widths) for bar in chart.bars] == [
        ("10.0%", 0, (10,)),
        ("50.0%", 0, (50,)),
    ]
    assert chart.overall == pytest.approx(20)


def test_negative_means_extend_left_of_zero():
    chart = charts.parts_chart([Part("a", 1, (-10.0,)), Part("b", 1, (30.0,))], (), "profit")
    assert [bar[2:] for bar in chart.bars] == [("-10.0", 0, (25,)), ("30.0", 25, (75,))]
    assert chart.overall == 50


def test_rare_classes_share_one_colour():
    shares = (0.01, 0.02, *[0.1] * 6, 0.37)
    chart = charts.parts_chart([Part("a", 100, shares)], tuple("abcdefghi"), "kind")
    assert chart.legend == (*"cdefghi", "others")
    assert chart.bars[0].widths == pytest.approx([*[10] * 6, 37, 3])
    assert chart.bars[0].value == "37% i"


def test_a_flat_curve_stays_flat():
    assert {point.y for point in charts.curve_points([(0, 0.5), (3, 0.5)])} == {0}


def test_a_long_curve_labels_the_marked_point_and_only_those_that_fit():
    points = charts.curve_points([(size, size / 200) for size in range(201)], marked=23)
    labelled = [point for point in points if point.is_labelled]
    assert {0, 23, 200} <= {point.features for point in labelled}
    assert all(other.x - one.x >= 14 for one, other in pairwise(labelled))


def test_tables_lie_apart_and_in_order_of_distance_from_the_root():
    pairs = ["ab", "ac", "ab", "bc", "cd", "dd", "ed"]
    links = tuple(Relationship(parent, child, "id", f"key{n}") for n, (parent, child) in enumerate(pairs))
    tables = [TableUse(name, "", {}, 0, {}, None) for name in "abcdef"]
    drawn = diagram.lay_out(
        Summary("b", "y", None, Findings(), [], [], tables, links, [], [], Verdict("", None, []))
    )
    x = {box.table.name: box.x for box in drawn.boxes}
    assert x["b"] == x["f"] < x["a"] == x["c"] < x["d"] < x["e"] <= drawn.width - diagram.WIDTH
    assert len({edge.path for edge in drawn.edges}) == len(pairs)
    for one, other in combinations(drawn.boxes, 2):
        assert abs(one.x - other.x) > diagram.WIDTH or abs(one.y - other.y) > diagram.HEIGHT
