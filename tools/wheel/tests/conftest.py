"""Finds what `make wheel` wrote."""

import pytest
from support import ROOT


def built(pattern):
    paths = list((ROOT / "dist").glob(pattern))
    assert len(paths) == 1, f"expected one dist/{pattern}: run `make wheel`"
    return paths[0]


@pytest.fixture
def wheel():
    return built("hyperdrone-*.whl")


@pytest.fixture
def sdist():
    return built("hyperdrone-[0-9]*.tar.gz")
