import matplotlib
import numpy as np
import pandas as pd
import pytest

from subspan.report import render

LABELS = ["<script>", "$x$", "a_b", "&amp;", "北京", "🌡", "</svg>", "{{ 7*7 }}", "0.123456"]


def test_a_sensor_page_is_whole_in_itself(sensors, parse):
    html = render(sensors[0])
    page = parse(html)
    sections = [attributes["id"] for tag, attributes in page.tags if tag == "section"]
    assert sections[:6] == ["gaps", "patterns", "noise", "suspects", "series", "accuracy"]
    tags = [tag for tag, _ in page.tags]
    assert tags.count("figure") == sum(each.get("class") == "says" for _, each in page.tags) == 9
    assert not {"script", "link", "iframe"} & set(tags)
    ids = [each["id"] for _, each in page.tags if "id" in each]
    links = {value for _, each in page.tags for name, value in each.items() if "href" in name}
    assert len(ids) == len(set(ids))
    assert {link for link in links if not link.startswith("data:")} <= {f"#{id}" for id in ids}
    assert "://" not in html
    assert "sensor_12" in page.texts["text"]
    assert len(html) < 250_000


def test_labels_stay_text_whatever_the_settings(parse):
    long = "question " * 30
    table = pd.DataFrame(np.arange(33.0).reshape(3, 11), columns=[*LABELS, long, "a\x00\nb"])
    table.iloc[0, 0] = np.nan
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path", "font.size": 40}):
        html = render(table, title="<b>", notes=["<i>"])
        assert matplotlib.rcParams["text.usetex"]
    page = parse(html)
    assert html == render(table, title="<b>", notes=["<i>"])
    assert {*LABELS, "a  b"} <= set(page.texts["text"]) & set(page.texts["td"])
    assert long in page.texts["td"]
    assert max(map(len, page.texts["text"])) < 30
    assert page.texts["h1"] == ["<b>"]
    assert "<i>" in page.texts["p"]
    assert "script" not in dict(page.tags)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda rng: [[1.0]], "No column has values that vary."),
        (lambda rng: rng.random((3, 4)), "Fitting and testing a model takes 100 values."),
        (lambda rng: rng.random((120, 1)), "takes 10 rows, and 3 columns that vary."),
    ],
)
def test_what_cannot_be_shown_is_explained(make, reason, rng, parse):
    page = parse(render(make(rng)))
    assert any(text.endswith(reason) for text in page.texts["dd"])
    assert "Patterns" not in page.texts["h2"]


def test_empty_constant_and_repeated_columns(table, parse):
    table = np.column_stack([table, np.full((120, 2), [np.nan, 7])])
    page = parse(render(pd.DataFrame(table, [0] * 120, ["same"] * 20 + ["none", "seven"])))
    assert any(text.endswith("“none” has no values at all.") for text in page.texts["p"])
    assert any(text.startswith("The effective rank is 3") for text in page.texts["p"])
    assert not any("nan" in text.split() for texts in page.texts.values() for text in texts)
