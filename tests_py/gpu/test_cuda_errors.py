"""What users see when a GPU cannot be had."""

import json
import sys

import pytest
from cuda_support import only_emulated, require_gpu
from support import assert_refused, run, run_python

import hyperdrone as hd
from hyperdrone import nn

ATTEMPT = """
    import json, hyperdrone as hd
    model = hd.Model(hd.nn.Dense(2), (3,))
    try:
        model.to("cuda")
    except hd.DeviceError as error:
        print(json.dumps([hd.devices(), str(error), model([1, 2, 3]).shape]))
"""


@pytest.mark.parametrize(
    "name", ["gpu", "CUDA", "cuda:", "cuda:-1", "cuda:01", "cuda:0\n", "cuda:" + "9" * 30, "cpu:0"]
)
def test_a_malformed_name_is_refused(name):
    assert_refused(
        lambda: hd.Model(nn.Dense(2), (3,), device=name), hd.DeviceError, ["unknown device", "cuda:1"]
    )


def test_without_a_driver_or_a_gpu_the_cpu_still_works():
    devices, message, shape = json.loads(run_python(ATTEMPT, CUDA_VISIBLE_DEVICES="", CUDA_EMULATOR_GPUS="0"))
    assert (devices, shape) == (["cpu"], [2])
    assert "driver" in message or "GPU" in message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the CUDA device")
def test_the_cpu_needs_neither_the_driver_nor_another_library():
    code = """
        import sys, hyperdrone as hd
        hd.Model(hd.nn.Dense(2), (3,))([1, 2, 3])
        print("libcuda.so" in open("/proc/self/maps").read(), {"torch", "jax", "cupy"} & set(sys.modules))
    """
    assert run_python(code) == "False set()\n"


@only_emulated
@pytest.mark.parametrize(
    ("switch", "words"),
    [
        ({"CUDA_EMULATOR_DRIVER": "11080"}, ["driver", "11.8"]),
        ({"CUDA_EMULATOR_CAPABILITY": "61"}, ["6.1", "7.5"]),
    ],
)
def test_what_is_too_old_is_named(switch, words):
    _, message, _ = json.loads(run_python(ATTEMPT, **switch))
    assert all(word in message for word in words), message


def test_running_out_of_memory_leaves_the_gpu_usable():
    require_gpu()
    model = hd.Model(nn.Sequential(nn.Upsample2d(size=2048), nn.AvgPool2d()), (1, 1, 1), device="cuda")
    with pytest.raises(MemoryError, match="cuda:0") as caught:
        model.forward([[[[1.0]]]] * 100_000)
    assert isinstance(caught.value, hd.DeviceError)
    assert hd.Model(nn.Activation("relu"), (2,), device="cuda")([-1, 2]).tolist() == [0, 2]


def test_doctor_lists_the_gpus():
    require_gpu()
    cuda = json.loads(run(sys.executable, "-m", "hyperdrone", "doctor", "--json"))["cuda"]
    assert cuda["available"] and ["cpu", *(gpu["name"] for gpu in cuda["gpus"])] == hd.devices()
    assert all(gpu["model"] in cuda["detail"] and gpu["memory_bytes"] > 0 for gpu in cuda["gpus"])
