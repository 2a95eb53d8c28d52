"""policy_fly, its examples, and how the files of a vehicle fit into an export's folder."""

import ctypes
import dataclasses

import numpy as np
import pytest
from cases import POLICY
from exported import FLAGS, pointer
from flight_crazyflie import STRICT
from flight_physics import rotation, turn
from support import assert_refused, run, tool

import hyperdrone as hd
from hyperdrone import Signal, flight, nn

SOURCES = ("src/policy.h", "src/policy.c", "src/policy_flight.h", "src/policy_flight.c")
MANIFEST = "src/policy.manifest.json"
SKETCH = "examples/policy_arduino_task/policy_arduino_task.ino"
TASK = "examples/policy_esp_idf_task/policy_esp_idf_task.c"
LEVEL = np.float32([0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0])


def policy(**metadata):
    """Like RAPTOR, it has no last tanh, and its outputs go beyond ±1."""
    model = hd.Model(POLICY, (22,))
    for name, view in model.parameters.items():
        view *= 8 if name.startswith("2") else 1
    model.metadata = hd.Metadata(**metadata)
    return model


def export(model, folder, vehicle="generic", **options):
    return hd.export_esp32(model, folder, vehicle=vehicle, quiet=True, **options)


class Pilot:
    def __init__(self, model, folder, *flags):
        report, library = export(model, folder), folder / "pilot.so"
        for part in ("policy", "policy_flight"):
            run(tool("cc"), *STRICT, *flags, "-fPIC", "-c", f"src/{part}.c", cwd=folder)
        run(tool("cc"), "-shared", *folder.glob("*.o"), "-lm", "-o", library)
        self.library, self.flight = ctypes.CDLL(str(library)), np.full(report.ram_bytes, 255, np.uint8)
        self.reset()

    def reset(self):
        self.library.policy_flight_reset(pointer(self.flight))

    def fly(self, now, target):
        now, target, motors = np.float32(now), np.float32(target), np.full(4, -7, np.float32)
        return self.library.policy_fly(*map(pointer, (self.flight, now, target, motors))), motors


@pytest.fixture(scope="module", params=["-Os", "-ffast-math"])
def pilot(request, tmp_path_factory):
    return Pilot(policy(), tmp_path_factory.mktemp("pilot"), request.param)


def test_it_turns_clamps_and_feeds_back_the_clamped_action(pilot):
    model, random = policy(), np.random.default_rng(0)
    state, action, clamped = model.initial_state(1), np.zeros(4), 0
    pilot.reset()
    for _ in range(50):
        attitude, heading = turn(random.normal(size=3)), np.float32(random.uniform(-20, 20))
        (position, velocity, rates), target = random.normal(size=(3, 3)), random.normal(size=(2, 3))
        back = rotation(turn(np.array([[0], [0], [-float(heading)]])))[..., 0]
        seen = np.concatenate(
            [
                (back @ (position - target[0])).clip(-0.5, 0.5),
                (back @ rotation(attitude[:, None])[..., 0]).ravel(),
                (back @ (velocity - target[1])).clip(-1, 1),
                rates,
                action,
            ]
        )
        action = model.evaluate_step(np.float32([seen]), state)[0].clip(-1, 1)
        clamped += (np.abs(action) == 1).sum()
        now = [*position, *velocity, *attitude * random.choice([-1, 0.95, 1.05]), *rates]
        status, motors = pilot.fly(now, [*target.flat, heading])
        assert status == 0
        np.testing.assert_allclose(motors, (action + 1) / 2, atol=1e-4)
    assert 20 < clamped < 180


def test_a_bad_input_changes_nothing(pilot):
    good = np.concatenate([LEVEL, np.full(7, 0.1)])
    bad = [np.where(np.arange(20) == i, x, good) for i in range(20) for x in (np.nan, np.inf, -np.inf)]
    bad += [np.where(np.arange(20) == 6, w, good) for w in (0, 0.8, 1.2, 1e30)]
    pilot.reset()
    expected = [pilot.fly(good[:13], good[13:])[1] for _ in range(2)]
    pilot.reset()
    pilot.fly(good[:13], good[13:])
    for values in bad:
        status, motors = pilot.fly(values[:13], values[13:])
        assert status == 2 and (motors == -7).all(), values
    for missing in range(4):
        arguments = [None if i == missing else pointer(pilot.flight) for i in range(4)]
        assert pilot.library.policy_fly(*arguments) == 1
    np.testing.assert_array_equal(pilot.fly(good[:13], good[13:])[1], expected[1])
    assert (expected[0] != expected[1]).any()


def test_a_failed_step_changes_nothing(tmp_path):
    model = hd.Model(nn.Dense(4), (22,))
    for view in model.parameters.values():
        view[...] = 1
    pilot = Pilot(model, tmp_path)
    status, motors = pilot.fly([*LEVEL[:10], 3e38, 3e38, 3e38], np.zeros(7))
    assert status == 3 and (motors == -7).all() and not pilot.flight[-16:].any()


def signals(index, **changes):
    inputs = [Signal("a", 3), Signal("b", 9), Signal("c", 3), Signal("d", 3), Signal("e", 4)]
    inputs[index] = dataclasses.replace(inputs[index], **changes)
    return {"inputs": inputs}


@pytest.mark.parametrize(
    ("metadata", "words"),
    [
        ({"control_rate": 500}, ["100 Hz", "500 Hz"]),
        (signals(0, range=(-2, 2)), ["position_error", "[-2 2]", "[-0.5 0.5]"]),
        (signals(0, unit="mm"), ['"mm"']),
        (signals(2, frame="body"), ["velocity_error", '"body"']),
        (signals(2, name="angular velocity"), ["body_rates", "by its name"]),
        (signals(3, unit="deg/s"), ["body_rates", '"deg/s"']),
        (signals(3, range=(-5, 5)), ["not clamped"]),
        ({"inputs": [Signal("a", 6), Signal("b", 16)]}, ["rotation", "only some"]),
        ({"outputs": [Signal("motors", 4, range=(0, 1))]}, ["outputs 0 to 3", "[0 1]"]),
        ({"outputs": [Signal("thrust", 1), Signal("rates", 3, "rad/s")]}, ['"rad/s"']),
    ],
)
def test_metadata_that_contradicts_the_interface_is_refused(metadata, words, tmp_path):
    assert_refused(lambda: export(policy(**metadata), tmp_path), hd.ArgumentError, words)
    assert not any(tmp_path.iterdir())


def test_metadata_that_says_less_is_accepted(tmp_path):
    inputs = [Signal("position", 3, "m", frame="World", range=(-0.5, 0.5)), Signal("rest", 19)]
    outputs = [Signal(f"m{i}", 1, range=(-1, 1)) for i in range(4)]
    export(policy(inputs=inputs, outputs=outputs, notes={"airframe": "mine"}), tmp_path)
    assert "does not state its airframe" in (tmp_path / SOURCES[2]).read_text()


def test_other_sizes_and_vehicles_are_refused(tmp_path):
    assert_refused(lambda: export(hd.Model(POLICY, (13,)), tmp_path), hd.ShapeError, ["22", "13"])
    assert_refused(lambda: export(policy(), tmp_path, "px4"), hd.ArgumentError, ["px4", "generic, crazyflie"])
    assert_refused(lambda: export(policy(), tmp_path, True), hd.ArgumentError, ["vehicle"])


def test_a_vehicle_only_adds_files_and_they_go_with_it(tmp_path):
    def contents():
        return {path.relative_to(tmp_path).as_posix(): path.read_bytes() for path in tmp_path.glob("src/*")}

    model = policy(notes={"airframe": "base = 'crazyflie'"})
    plain = export(model, tmp_path, None, target="cortex-m4f")
    before = contents()
    assert export(model, tmp_path, "crazyflie").files == (*SOURCES, "src/policy_controller.c", MANIFEST)
    assert before.items() < contents().items()
    assert b"motors[1]: back right, turning clockwise" in contents()[SOURCES[2]]
    assert set(export(model, tmp_path).files) == {*plain.files, *SOURCES, SKETCH, TASK}
    assert export(model, tmp_path, sources_only=True).files == (*SOURCES, MANIFEST)
    assert set(contents()) == {*SOURCES, MANIFEST}
    export(model, tmp_path, None, target="cortex-m4f")
    assert contents() == before and plain.vehicle is None


@pytest.mark.parametrize("file", ["policy_flight.h", "policy_flight.c", "policy_controller.c"])
def test_an_edited_source_is_never_lost(file, tmp_path):
    model = policy(notes={"airframe": "base = 'crazyflie'"})
    export(model, tmp_path, "crazyflie")
    path = tmp_path / "src" / file
    path.write_text(edited := path.read_text() + "/* mine */\n")
    for vehicle in ("crazyflie", "generic", None):
        assert_refused(lambda v=vehicle: export(model, tmp_path, v), hd.FileError, [file, "edited"])
    assert path.read_text() == edited


def test_edited_examples_are_kept(tmp_path):
    export(policy(), tmp_path)
    for example in (SKETCH, TASK):
        (tmp_path / example).write_text("mine")
    assert export(policy(), tmp_path).kept == (SKETCH, TASK) and (tmp_path / TASK).read_text() == "mine"


@pytest.mark.parametrize("other", ["policy_flight", "Policy_Flight"])
def test_an_export_with_the_flight_headers_name_is_in_the_way(other, tmp_path):
    export(policy(), tmp_path, None, name=other)
    assert_refused(lambda: export(policy(), tmp_path), hd.FileError, [f"{other}.h"])


def test_the_command_line_exports_verifies_and_flies_the_folder(cli, trained):
    trained("crazyflie", 0).save("policy.safetensors")
    fields = cli("export", "policy.safetensors", "out", "--vehicle", "crazyflie", "--name", "pilot")
    assert (fields["vehicle"], fields["target"]) == ("crazyflie", "cortex-m4f")
    assert "src/pilot_controller.c" in fields["files"]
    cli("verify", "policy.safetensors", "out")
    assert flight.evaluate("out", "crazyflie", flights=2).passed


# Armed from 50 to 150 ms and from 170 ms on, with a NaN at 100 ms.
VEHICLE = """
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include "policy_flight.h"
extern unsigned long now_us;
bool is_armed(void) { return now_us >= 50000 && (now_us < 150000 || now_us >= 170000); }
void stop_motors(void) { printf("%lu stop\\n", now_us / 1000); }
void run_failsafe(void) { printf("%lu failsafe\\n", now_us / 1000); }
void set_motors(const float *commands) { printf("%lu %.9g\\n", now_us / 1000, commands[0] + commands[3]); }
bool read_inputs(policy_vehicle_t *now, policy_target_t *target)
{
    const policy_vehicle_t level = {{0, 0, 0}, {0, 0, 0}, {1, 0, 0, 0}, {0, 0, 0}};
    const policy_target_t above = {{0, 0, 1}, {0, 0, 0}, now_us / 1000 == 100 ? NAN : 0};
    *now = level;
    *target = above;
    return true;
}
"""
ARDUINO = """
#include <cstdio>
static struct { void begin(long) {} void println(const char *text) { puts(text); } } Serial;
unsigned long now_us;
static unsigned long micros() { return now_us; }
#include "%s"
int main() { for (setup(); now_us < 200000; now_us += 300) loop(); }
"""
FREERTOS = """
#include <stdlib.h>
#define configTICK_RATE_HZ 1000
#define configMAX_PRIORITIES 25
#define portNUM_PROCESSORS 2
#define pdPASS 1
typedef unsigned long TickType_t;
unsigned long now_us = 10000;
static TickType_t xTaskGetTickCount(void) { return now_us / 1000; }
static void vTaskDelayUntil(TickType_t *wake, TickType_t ticks)
{
    now_us = (*wake += ticks) * 1000;
    if (now_us >= 200000) exit(0);
}
#define xTaskCreatePinnedToCore(task, name, stack, argument, priority, handle, core) \\
    ((core) == 1 ? (task(argument), pdPASS) : 0)
void app_main(void);
int main(void) { app_main(); }
"""


@pytest.mark.parametrize("example", [SKETCH, TASK])
def test_an_example_flies_at_100_hz_and_fails_safe_until_disarmed(example, tmp_path):
    pilot = Pilot(policy(), tmp_path)
    (tmp_path / "freertos").mkdir()
    (tmp_path / "freertos/FreeRTOS.h").write_text(FREERTOS)
    (tmp_path / "freertos/task.h").touch()
    (tmp_path / "sketch.cpp").write_text(ARDUINO % SKETCH)
    compiler, main, vehicle = ("c++", "sketch.cpp", "own.cpp") if example == SKETCH else ("cc", TASK, "own.c")
    (tmp_path / vehicle).write_text(VEHICLE)
    files = (main, vehicle, "policy.o", "policy_flight.o")
    run(tool(compiler), *FLAGS[1:], "-I.", "-Isrc", *files, "-lm", "-o", "main", cwd=tmp_path)
    times, calls = zip(*map(str.split, run(tmp_path / "main").splitlines()), strict=True)

    flown = [pilot.fly(LEVEL, [0, 0, 1, 0, 0, 0, 0])[1][[0, 3]].sum() for _ in range(5)]
    flown = [f"{x:.9g}" for x in flown]
    assert list(map(int, times)) == list(range(10, 200, 10)) and len(set(flown)) > 1
    assert list(calls) == ["stop"] * 4 + flown + ["failsafe"] * 5 + ["stop"] * 2 + flown[:3]


@pytest.mark.parametrize(
    ("command", "words"), [("pwm", "A command is PWM"), ("force", "A command is a force")]
)
def test_the_header_says_what_a_command_is(tmp_path, command, words):
    model = policy(notes={"airframe": f"base = 'crazyflie'\ncommand = '{command}'"})
    hd.export_esp32(model, tmp_path, vehicle="generic")
    assert words in (tmp_path / "src/policy_flight.h").read_text()
