"""matmul="bfloat16" on a GPU, against PyTorch."""

import pytest
from bfloat16_cases import CASES
from bfloat16_reference import assert_rounds, robust
from cases import run_passes
from cuda_support import require_gpu


@pytest.mark.parametrize("name", CASES)
def test_every_product_rounds_as_in_torch(name):
    require_gpu()
    assert_rounds(run_passes(robust(name), "float32", device="cuda", matmul="bfloat16"), name)
