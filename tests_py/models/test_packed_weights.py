"""A forward model keeps folded and transformed convolution weights, which must never show or go stale."""

import pytest
from cases import Case
from reference import Reference
from support import assert_all_same, assert_close, normal

import hyperdrone as hd
from hyperdrone import nn

# Every kind of packing: strided, by Winograd with and without batch norm, pointwise, grouped, and none.
NETWORK = Case(
    nn.Sequential(
        nn.Conv2d(17, 5, 2, 2, "gelu", "batch"),
        nn.ResNetBlock(70),
        nn.Conv2d(20, 3, 1, 1, "tanh"),
        nn.Conv2d(20, 3, 1, 1, "relu", "batch", groups=20),
        nn.Conv2d(12, 3, 1, 1, "silu", "batch", groups=4),
        nn.Conv2d(18, 3, 1, 2, "tanh", "batch", dilation=2),
        nn.Conv2d(9, 3, 1, 1, "relu", "layer"),
        nn.Conv2d(2, 3, normalization="batch"),
    ),
    (17, 22, 3),
    (2,),
)


def load_state_dict(model, source):
    model.load_state_dict(source.state_dict())


@pytest.mark.parametrize(
    "change",
    [
        load_state_dict,
        hd.Model.copy_from,
        lambda model, source: model.polyak_update(source, 0.5),
        lambda model, _: model.init_weights(5),
    ],
)
def test_evaluation_follows_every_change(change):
    model, source = NETWORK.build(capability="forward"), NETWORK.build()
    (x,) = NETWORK.inputs(model)
    assert_close(model(x), Reference(model)(x), "float32")
    for view in source.parameters.values():
        view *= 1 + 0.1 * normal(*view.shape)
    change(model, source)
    assert_close(model(x), Reference(model)(x), "float32")
    assert_close(model(x[0]), Reference(model)(x[0]), "float32")


def test_parameters_stay_the_originals(tmp_path):
    model, original = NETWORK.build(capability="forward"), NETWORK.build().state_dict()
    model(*NETWORK.inputs(model))
    model.save(tmp_path / "model.safetensors")
    assert_all_same(model.state_dict(), original)
    assert_all_same(hd.load(tmp_path / "model.safetensors").state_dict(), original)
