"""Airframes and paths, as Python takes them. The core's own tests cover each check of an airframe."""

import copy
import dataclasses
import io
import pickle
import re

import numpy as np
import pytest
from support import ROOT, assert_refused, assert_same, run_python

import hyperdrone as hd
from hyperdrone import flight
from hyperdrone.flight._paths import waypoints


@pytest.mark.parametrize("name", flight.presets())
def test_a_preset_survives_a_file_and_a_pickle(name, tmp_path):
    airframe, stream = flight.Airframe.load(name), io.BytesIO()
    airframe.save(tmp_path / "drone.toml")
    airframe.save(stream)
    assert stream.getvalue() == (tmp_path / "drone.toml").read_bytes()
    others = [flight.Airframe.load(tmp_path / "drone.toml"), pickle.loads(pickle.dumps(airframe))]
    assert {*others, copy.deepcopy(airframe)} == {airframe}


def test_an_airframe_takes_arrays_and_fills_in_the_rest():
    airframe = flight.Airframe(
        mass=np.float32(2),
        inertia=np.array([0.021705, 0.021304, 0.039396]),
        rotors=0.176777 * np.array([[1, -1], [-1, -1], [-1, 1], [1, 1]]),
        spin=[-1, 1, -1, 1],
        thrust=(0, 0, 15.92612),
        torque=0.10847,
        lag=0.054,
    )
    assert airframe == dataclasses.replace(flight.Airframe.load("x500"), name="", command="")
    assert airframe.lag == (0.054, 0.054) and type(airframe.mass) is float
    assert airframe.hover_command == pytest.approx(0.55496, abs=1e-5)
    assert airframe.thrust_to_weight == pytest.approx(4 * 15.92612 / (2 * 9.81))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"mass": 29}, ["mass", "grams"]),
        ({"mass": float("nan")}, ["mass", "finite"]),
        ({"mass": None}, ["mass", "number"]),
        ({"mass": "0.03"}, ["mass", "number"]),
        ({"inertia": [1e-5, 1e-5]}, ["inertia", "3 numbers"]),
        ({"spin": [1, 1, 1, 1]}, ["spin", "yaw"]),
        ({"ranges": {"dellay": (0, 0.01)}}, ["dellay", 'did you mean "delay"']),
        ({"ranges": {"delay": (0, np.inf)}}, ["ranges.delay", "finite"]),
        ({"ranges": {1: (0, 1)}}, ["ranges", "names"]),
    ],
)
def test_a_wrong_field_is_named(changes, words):
    assert_refused(
        lambda: dataclasses.replace(flight.Airframe.load("crazyflie"), **changes), hd.ArgumentError, words
    )


def test_ranges_change_only_the_keys_given():
    before = flight.Airframe.load("crazyflie").ranges
    after = flight.Quadrotors("crazyflie", 1, ranges={"delay": (0, 0.05)}).airframe.ranges
    assert after == {**before, "delay": (0, 0.05)} != before


def test_what_is_no_airframe_is_refused():
    assert_refused(lambda: flight.Trainer("crazyfly"), hd.FileError, ["crazyfly", "crazyflie"])
    assert_refused(lambda: flight.Trainer({"mass": 1}), hd.ArgumentError, ["airframe", "preset"])


@pytest.mark.parametrize(
    "text",
    [
        "0,0,0,1\n2,0.5,-1,1\n",
        "\ufefft,x,y,z\r\n0,0,0,1\r\n2,0.5,-1,1\r\n\r\n",
        '"Time";"X";"Y";"Z"\n0;0;0;1\n2;0,5;-1;1\n;;;\n',
        "# x y z t\n0 0 1 0\n0.5 -1 1 2\n",
        "# a lap, flown slowly\n,t,x,y,z\n0, 0, 0, 0, 1\n1, 2, 0.5, -1, 1",
    ],
)
def test_a_path_is_read_as_people_save_it(text, tmp_path):
    (tmp_path / "path.csv").write_bytes(text.encode())
    assert_same(waypoints(tmp_path / "path.csv"), np.array([[0, 0, 0, 1], [2, 0.5, -1, 1]]))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"0,0,1\n1,0,1\n", ["line 1", "4 columns"]),
        (b"north,east,up,when\n0,0,1,0\n", ["line 1", "t, x, y and z"]),
        (b"t,x,y,z\n0,0,0,1\n1,,0,1\n", ["line 3", "numbers"]),
        (b"t,x,y,z\n", ["no rows"]),
        ("0,0,0,1".encode("utf-16"), ["save it as UTF-8"]),
        (b'0,0,0,1.5\n"1,200",0,0,1\n', ["line 2", "thousands"]),
    ],
)
def test_an_unclear_path_is_refused(data, words, tmp_path):
    (tmp_path / "path.csv").write_bytes(data)
    assert_refused(lambda: flight.Trainer("x500", path=tmp_path / "path.csv"), hd.FileError, words)


def test_a_path_needs_four_columns_and_rising_times():
    assert_refused(lambda: flight.Trainer("x500", path=np.zeros((5, 3))), hd.ShapeError, ["path", "[5, 3]"])
    assert_refused(lambda: flight.Trainer("x500", path=np.zeros((5, 4))), hd.ArgumentError, ["path"])


def test_only_the_environment_and_the_picture_need_other_packages(tmp_path):
    code = """
        import sys
        import hyperdrone as hd
        assert not {"hyperdrone.flight", "tqdm"} & set(sys.modules)
        sys.modules["gymnasium"] = sys.modules["matplotlib"] = None
        from hyperdrone._cli import main
        from hyperdrone.flight import *

        assert main(["train", "x500", sys.argv[1] + "/policy", "--iterations", "1", "--quiet"]) == 1
        report = hd.flight.evaluate(sys.argv[1] + "/policy.failed.safetensors", "x500", flights=1)
        for call in (lambda: hd.flight.Quadrotors, lambda: report.plot("flights.png")):
            try:
                call()
            except ImportError as error:
                print(error)
    """
    *_, environment, picture = run_python(code, str(tmp_path)).splitlines()
    assert "pip install gymnasium" in environment and "pip install matplotlib" in picture


def test_the_manual_lists_the_default_ranges():
    page = (ROOT / "docs/airframes.md").read_text().partition("## Ranges")[2]
    rows = re.findall(r"^\| `(\w+)` \|.*\| ([-\d.]+) to ([\d.]+) \|$", page, re.M)
    assert {key: (float(a), float(b)) for key, a, b in rows} == flight.Airframe.load("x500").ranges
