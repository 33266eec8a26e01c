from functools import cache
from html.parser import HTMLParser

import numpy as np
import pytest

from subspan.datasets import make_sensor_table
from subspan.plot import Study


class Page(HTMLParser):
    """The tags of a page, and its texts by the tag that holds them."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], {}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.setdefault(self.tags[-1][0], []).append(data)


@pytest.fixture
def parse():
    return Page


@cache
def _sensors():
    truth = make_sensor_table(400, 12, observed=1, random_state=3)
    table = truth.mask(np.random.default_rng(0).random(truth.shape) < 0.03)
    table.iloc[99:151, 4] = truth.iloc[99:151, 4]
    table.iloc[100:150, 4] = np.nan
    table.iloc[200:260, 2] = truth.iloc[200, 2]
    table.iloc[300, 7] = truth.iloc[300, 7] + 4 * truth.iloc[:, 7].std()
    return Study(table), table, truth


@pytest.fixture
def sensors():
    """A study of 12 sensors with an outage, a stuck stretch and a spike; its table; the truth."""
    return _sensors()
