import sys
from pathlib import Path

import pytest

# Here and not in pyproject.toml, which the GPU bundle lacks.
sys.path.insert(0, str(Path(__file__).with_name("helpers")))
pytest.register_assert_rewrite("support")


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
