"""The exported Crazyflie controller, in a closed loop on the PC."""

import subprocess

import numpy as np
import pytest
from flight_crazyflie import (
    ABSOLUTE,
    COMPENSATED,
    DISABLE,
    STRICT,
    VELOCITY,
    Crazyflie,
    compile_controller,
    firmware_flags,
    fly_controller,
    go_to,
    setpoint,
)
from flight_physics import turn
from support import assert_refused, require_core, run, tool

import hyperdrone as hd
from hyperdrone import flight, nn
from hyperdrone._verify import CORES

STOCK = flight.Airframe.load("crazyflie")
UP = (0, 0, 1)
FLYING, DISABLED, MOTORS_OFF, MODE, LOST, TILT, DISTANCE, ERROR, SELF_TEST, WEAK_MOTORS = range(10)
PWM_CURVE = "base = 'crazyflie'\ncommand = 'pwm'\nthrust = [0.0249, -0.0084, 0.1158]\n"


def export(model, folder, **options):
    return hd.export_esp32(model, folder, vehicle="crazyflie", quiet=True, **options)


def constant_policy(airframe, commands=(0.5, 0.5, 0.5, 0.5)):
    model = hd.Model(nn.Dense(4), (22,))
    for view in model.parameters.values():
        view[...] = 2 * np.array(commands) - 1 if view.ndim == 1 else 0
    model.metadata = hd.Metadata(notes={"airframe": airframe})
    return model


def switched_on(model, folder, thrust_max=0.12):
    export(model, folder)
    return Crazyflie(compile_controller(folder, folder, thrust_max), STOCK, thrust_max)


@pytest.fixture(scope="module")
def library(tmp_path_factory, trained):
    folder = tmp_path_factory.mktemp("controller")
    export(trained("crazyflie", 0), folder)
    return compile_controller(folder, folder)


@pytest.fixture
def drone(library):
    return Crazyflie(library, STOCK)


@pytest.fixture
def hovering(drone):
    drone["policy.enable"] = 1
    drone.fly(3, go_to(UP))
    assert all(drone.active) and drone["policy.reason"] == FLYING
    return drone


def assert_handed_back(drone, reason):
    assert (drone["policy.active"], drone["policy.enable"], drone["policy.reason"]) == (0, 0, reason)
    assert [drone[f"policy.m{i}"] for i in (1, 2, 3, 4)] == [0] * 4


def assert_the_pid_recovers(drone, reason):
    """The policy stays off although the fault has passed, until it is enabled again."""
    assert_handed_back(drone, reason)
    drone.fly(4, go_to(UP))
    assert not any(drone.active[-400:]) and drone["policy.reason"] == reason and drone.error(UP, 0.5) < 0.05
    assert min(z for _, _, z in drone.positions[-400:]) > 0.3
    drone["policy.enable"] = 1
    drone.fly(0.01, go_to(UP))
    assert (drone["policy.active"], drone["policy.reason"], drone["policy.error"]) == (1, FLYING, 0)


def test_the_motors_stay_off_at_power_on(drone):
    assert drone.passed_self_test and drone["policy.enable"] == 0
    assert all(len(name) - 1 <= 24 for name in drone.variables)
    drone.fly(0.2, setpoint())
    assert drone["policy.reason"] == DISABLED
    drone["policy.enable"] = 1
    drone.fly(0.2, setpoint())
    assert drone["policy.reason"] == MOTORS_OFF and not np.any(drone.forces) and not any(drone.active)


@pytest.mark.parametrize("airframe", ["crazyflie", "any"])
def test_it_takes_off_moves_and_turns(airframe, tmp_path, trained):
    export(trained(airframe, 0), tmp_path)
    result = fly_controller(tmp_path, STOCK)
    assert result.policy_flew and max(result.hover_error, result.moved_error) < 0.05, result
    assert result.heading_error < 10, result


def test_the_same_policy_flies_on_firmware_whose_full_force_is_larger(tmp_path, trained):
    export(trained("crazyflie", 0), tmp_path)
    result = fly_controller(tmp_path, STOCK, thrust_max=0.18)
    assert result.policy_flew and max(result.hover_error, result.moved_error) < 0.05, result


@pytest.mark.parametrize("as_quaternion", [False, True])
def test_a_turned_heading_gives_the_same_flight_turned(library, as_quaternion):
    straight, turned = Crazyflie(library, STOCK), Crazyflie(library, STOCK, degrees=-135)
    c, s = np.cos(np.radians(-135)), np.sin(np.radians(-135))
    matrix = np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])
    goal = go_to(matrix @ (0.8, 0.2, 0.6), -135)
    if as_quaternion:
        quaternion = np.roll(turn(np.radians([0, 0, -135])), -1)
        goal = go_to(goal["position"], yaw=DISABLE, quat=ABSOLUTE, quaternion=quaternion)
    straight["policy.enable"] = turned["policy.enable"] = 1
    straight.fly(2, go_to((0.8, 0.2, 0.6)))
    turned.fly(2, goal)
    assert all(turned.active) and straight.state[0] > 0.5
    np.testing.assert_allclose(turned.positions, straight.positions @ matrix.T, atol=1e-3)


def test_a_hand_over_each_way(drone):
    drone.fly(4, go_to(UP))
    assert not any(drone.active) and drone.error(UP, 0.5) < 0.05
    for enable in (1, 0, 1):
        drone["policy.enable"] = enable
        drone.fly(2, go_to(UP))
        assert drone.active[-200:] == [enable] * 200
        assert np.abs(np.array(drone.positions[-200:]) - UP).max() < 0.15


def test_the_policy_steps_at_100_hz(hovering):
    forces = np.array(hovering.forces[9:1009]).reshape(100, 10, 4)
    assert (forces == forces[:, :1]).all() and np.diff(forces[:, 0], axis=0).any(1).mean() > 0.9


@pytest.mark.parametrize("how", ["parameter", "motors off", "another controller"])
def test_each_take_over_starts_from_a_reset_state(hovering, how):
    start = np.float32([0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0])
    if how == "another controller":
        hovering.firmware.controllerOutOfTreeInit()
    else:
        hovering["policy.enable"] = how != "parameter"
        hovering.fly(0.01, go_to(UP) if how == "parameter" else setpoint())
        hovering["policy.enable"] = 1
    np.testing.assert_array_equal(hovering.run_tick(go_to(UP), start), hovering.forces[9])


@pytest.mark.parametrize("enable", [0, 1])
@pytest.mark.parametrize("ticks", [0, 1])
def test_motors_off_acts_within_the_tick(drone, enable, ticks):
    drone["policy.enable"] = enable
    drone.fly(0.5, go_to(UP))
    for _ in range(ticks):
        assert drone.run_tick(go_to(UP)).all()
    assert not np.any([drone.run_tick(setpoint()) for _ in range(25)])
    assert drone["policy.enable"] == enable


def test_the_pid_gives_a_full_command_on_an_odd_tick(hovering):
    hovering.run_tick(go_to(UP))
    hovering["policy.enable"] = 0
    np.testing.assert_allclose(hovering.run_tick(go_to(UP)), STOCK.hover_command, atol=0.05)


def test_a_lost_link_levels_out_on_the_present_heading_and_then_stops(hovering):
    hovering.fly(3, go_to(UP, 90))
    hovering.fly(0.5, None)
    assert all(hovering.active)
    heading = hovering.degrees
    hovering.fly(1.5, None)
    assert_handed_back(hovering, LOST)
    assert hovering.error(UP) < 0.2 and abs(hovering.degrees - heading) < 5 and heading > 70
    hovering.fly(0.1, None)
    assert not np.any(hovering.forces[-100:]) and hovering["policy.reason"] == LOST


@pytest.mark.parametrize("index", [0, 5, 7, 11], ids=["position", "velocity", "attitude", "gyro"])
def test_a_nan_in_the_estimate_hands_back(hovering, index):
    estimate = hovering.estimate()
    estimate[index] = np.nan
    hovering.fly(0.01, go_to(UP), estimate)
    assert hovering["policy.error"] == 2
    assert_the_pid_recovers(hovering, ERROR)


def test_a_nan_in_the_setpoint_hands_back(hovering):
    hovering.fly(0.01, go_to(UP, velocity=(np.nan, 0, 0)))
    assert_the_pid_recovers(hovering, ERROR)


@pytest.mark.parametrize(
    "fields",
    [
        {"x": VELOCITY, "y": VELOCITY},
        {"z": VELOCITY},
        {"yaw": VELOCITY},
        {"yaw": DISABLE},
        {"roll": VELOCITY},
        {"velocity_body": True},
        {"x": DISABLE, "y": DISABLE, "roll": ABSOLUTE, "pitch": ABSOLUTE, "yaw": VELOCITY},
    ],
    ids=str,
)
def test_a_mode_that_it_does_not_serve(drone, fields):
    drone["policy.enable"] = 1
    drone.fly(0.1, go_to(UP, **fields))
    assert not any(drone.active) and (drone["policy.enable"], drone["policy.reason"]) == (1, MODE)
    drone.fly(0.1, go_to(UP))
    assert drone["policy.active"]
    drone.fly(0.01, go_to(UP, **fields))
    assert_handed_back(drone, MODE)


def test_too_much_tilt_hands_back(hovering):
    hovering["policy.maxTilt"] = 25
    hovering.state[6:10] = turn(np.radians([18, 24, 0]))
    hovering.fly(0.01, go_to(UP))
    assert hovering["policy.tilt"] == pytest.approx(30, abs=0.01)
    assert_the_pid_recovers(hovering, TILT)


def test_too_much_distance_hands_back(hovering):
    hovering.fly(0.01, go_to((1.4, 0, 1)))
    assert hovering["policy.active"]
    hovering.fly(0.01, go_to((1.6, 0, 1)))
    assert hovering["policy.distance"] == pytest.approx(1.6, abs=0.05)
    assert_the_pid_recovers(hovering, DISTANCE)


def test_it_does_not_start_upside_down(drone):
    drone.state[6:10] = (0, 1, 0, 0)
    drone["policy.enable"] = 1
    drone.run_tick(go_to(UP))
    assert_handed_back(drone, TILT)


def test_a_changed_weight_fails_the_boot_and_the_policy_never_flies(tmp_path):
    export(constant_policy("base = 'crazyflie'", (0.5, 0.5, 0.5, 0.8125)), tmp_path)
    source = tmp_path / "src/policy.c"
    source.write_text(source.read_text().replace("0.625f", "0.75f", 1))
    drone = Crazyflie(compile_controller(tmp_path, tmp_path), STOCK)
    drone["policy.enable"] = 1
    drone.fly(0.1, go_to(UP))
    assert not drone.passed_self_test and not any(drone.active)
    assert (drone["policy.reason"], drone["policy.error"]) == (SELF_TEST, 5)


def test_a_policy_for_stronger_motors_fails_the_boot(tmp_path):
    drone = switched_on(constant_policy("base = 'crazyflie-brushless'"), tmp_path)
    assert not drone.passed_self_test and drone["policy.reason"] == WEAK_MOTORS


@pytest.mark.parametrize(
    ("airframe", "thrust_max", "newtons"),
    [
        ("base = 'crazyflie'", 0.12, [0, 0.03, 0.06, 0.12]),
        ("base = 'crazyflie'", 0.18, [0, 0.03, 0.06, 0.12]),
        ("base = 'crazyflie-brushless'", 0.2, [0, 0.05, 0.1, 0.2]),
        ("base = 'any'", 0.2, [0.01, 0.05, 0.1, 0.2]),
        (PWM_CURVE + "dead_zone = 0", 0.12, [0.0247695, 0.0300375, 0.04965, 0.12]),
        # Back left, front right, front left, back right.
        (
            "base = 'crazyflie'\nspin = [-1, -1, 1, 1]\n"
            "rotors = [[-0.03, 0.03], [0.03, -0.03], [0.03, 0.03], [-0.03, -0.03]]",
            0.12,
            [0.03, 0.12, 0, 0.06],
        ),
    ],
)
def test_commands_become_the_forces_of_m1_to_m4(airframe, thrust_max, newtons, tmp_path):
    drone = switched_on(constant_policy(airframe, (0.05, 0.25, 0.5, 1.5)), tmp_path, thrust_max)
    drone["policy.enable"] = 1
    forces = drone.run_tick(go_to(UP))
    assert drone.passed_self_test and [drone[f"policy.m{i}"] for i in (1, 2, 3, 4)] == list(forces)
    np.testing.assert_allclose(forces * thrust_max, newtons, atol=1e-6)


@pytest.mark.parametrize(
    ("airframe", "words"),
    [
        ("base = 'x500'", ["no Crazyflie", "2 kg", '"generic"']),
        ("base = 'crazyflie'\nspin = [1, -1, 1, -1]", ["front right", "M1"]),
        ("base = 'any'\nspin = [1, -1, 1, -1]", ["front right", "M1"]),
        ("base = 'crazyflie'\nthrust = [0, 0.5, 0]", ["0.5 N"]),
        ("base = 'crazyflie'\nrotors = [[0.04, 0], [0, -0.04], [-0.04, 0], [0, 0.04]]", ["no rotor at"]),
        (
            "base = 'crazyflie'\nrotors = [[0.05, -0.05], [-0.05, -0.05], [-0.05, 0.05], [0.05, 0.05]]",
            ["0.0707 m"],
        ),
        ("my little drone", ['note "airframe"', "TOML"]),
    ],
)
def test_another_airframe_is_refused(airframe, words, tmp_path):
    assert_refused(lambda: export(constant_policy(airframe), tmp_path), hd.ArgumentError, words)
    assert not any(tmp_path.iterdir())


def test_a_policy_without_an_airframe_is_refused_with_advice_that_works(tmp_path):
    model = hd.Model(nn.Dense(4), (22,))
    with pytest.raises(hd.ArgumentError, match="does not state its airframe") as caught:
        export(model, tmp_path)
    exec(str(caught.value).rpartition("that is ")[2], {"model": model, "hd": hd})
    assert export(model, tmp_path).target == "cortex-m4f"
    assert_refused(lambda: export(model, tmp_path, target="esp32s3"), hd.ArgumentError, ["cortex-m4f"])


@pytest.mark.parametrize("name", ["controller", "Log", "param"])
def test_a_name_may_not_hide_a_header_of_the_firmware(name, tmp_path):
    model = constant_policy("base = 'any'")
    assert_refused(lambda: export(model, tmp_path, name=name), hd.ArgumentError, [f"{name.lower()}.h"])
    assert not any(tmp_path.iterdir())


def test_ram_is_checked_against_what_the_firmware_leaves(tmp_path):
    model = hd.Model(nn.Sequential(nn.Dense(300), nn.Dense(4)), (22,))
    model.metadata = hd.Metadata(notes={"airframe": "base = 'crazyflie'"})
    report = export(model, tmp_path)
    assert (report.ram_limit, report.flash_limit, report.vehicle) == (29 * 1024, 707 * 1024, "crazyflie")
    assert hd.export_esp32(model, tmp_path, target="cortex-m4f", weights_in_ram=True, quiet=True).fits
    words = ["Crazyflie's firmware", "29,696", "allow_oversize"]
    assert_refused(lambda: export(model, tmp_path, weights_in_ram=True), hd.ArgumentError, words)
    assert not export(model, tmp_path, weights_in_ram=True, allow_oversize=True).fits


def test_on_its_chip_it_compiles_cleanly_within_the_reported_ram_and_a_small_stack(tmp_path, trained):
    require_core("cortex-m4f")
    report = export(trained("crazyflie", 0), tmp_path, name="pilot")
    sources = tmp_path.glob("src/*.c")
    run(
        *CORES["cortex-m4f"].compiler,
        *STRICT,
        *firmware_flags(tmp_path),
        "-fstack-usage",
        "-c",
        *sources,
        cwd=tmp_path,
    )
    objects = list(tmp_path.glob("*.o"))
    _, data, bss, *_ = run("arm-none-eabi-size", "-t", *objects).splitlines()[-1].split()
    assert report.state_bytes < int(data) + int(bss) <= report.ram_bytes
    assert not any(word in run("arm-none-eabi-nm", "-u", *objects) for word in ("alloc", "__aeabi_d", "2d"))
    usage = "".join((tmp_path / f"pilot_{part}.su").read_text() for part in ("flight", "controller"))
    assert sum(int(line.split("\t")[1]) for line in usage.splitlines()) < 512


def test_it_does_not_compile_without_battery_compensation(tmp_path):
    export(constant_policy("base = 'crazyflie'"), tmp_path)
    flags = [flag for flag in firmware_flags(tmp_path) if flag != COMPENSATED]
    command = (tool("cc"), *flags, "-fsyntax-only", tmp_path / "src/policy_controller.c")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0 and "battery compensation" in done.stderr


def test_an_int16_controller_flies(tmp_path, trained):
    policy = trained("crazyflie", 0)
    export(policy, tmp_path, precision="int16")
    result = fly_controller(tmp_path, STOCK)
    assert result.policy_flew and max(result.hover_error, result.moved_error) < 0.05, result


@pytest.mark.parametrize("calibrated", [False, True])
def test_an_int16_policy_passes_the_flight_test_like_the_float_one(calibrated, tmp_path, trained):
    policy = trained("crazyflie", 0)
    seen = flight.record_observations(policy, STOCK, seed=1) if calibrated else None
    report = hd.export_esp32(policy, tmp_path, precision="int16", calibration=seen, quiet=True)
    ours, theirs = (flight.evaluate(each, STOCK, flights=8) for each in (tmp_path, policy))
    ratios = [a.error / b.error for a, b in zip(ours.cases, theirs.cases, strict=True)]
    print(f"int16 is off by {report.max_error:.2g}, and flies with up to {max(ratios):.4f} times the error")
    assert ours.passed and max(ratios) <= 1.1
