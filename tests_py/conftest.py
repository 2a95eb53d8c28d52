import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
