"""From flight logs to an airframe: real logs, simulated ones, and logs that are wrong."""

import dataclasses
import io
import os
import re
from pathlib import Path

import flight_logs
import numpy as np
import pytest
from flight_logs import HEADER, LANDING, TAKE_OFF, authorities, csv, sd_card, slower, ulog
from support import ROOT, assert_refused, require, run_python

import hyperdrone as hd
from hyperdrone import flight
from hyperdrone.flight._identify import _read

SECONDS = 26
# How the pilot excites climb, roll, pitch and yaw in each flight.
PILOTS = [*[(1, 1, 1, 1)] * 6, (0, 0, 0, 0), (0, 1, 0, 0)]
HOVER, ROLL_ONLY = 6, 7
DRONES, BASES = zip(*map(flight_logs.random_drone, range(len(PILOTS))), strict=True)
FORMATS = {
    "SD card, 1 kHz": sd_card,
    "SD card, version 1": lambda rows: sd_card(rows[::2], version=1),
    "ULog, 250 Hz": lambda rows: ulog(slower(rows, 4)),
    "CSV, 100 Hz": lambda rows: csv(slower(rows, 10)).encode(),
}


@pytest.fixture(scope="module")
def flown():
    return flight_logs.fly(DRONES, SECONDS, np.array(PILOTS))


@pytest.fixture(scope="module")
def real_logs():
    logs = [ROOT.parent / "shared" / "data" / "flight-logs" / f"log{number}" for number in (10, 15, 16)]
    require(all(log.is_file() for log in logs), "../shared/data/flight-logs")
    return logs


@pytest.fixture(scope="module")
def real(real_logs):
    return flight.fit_logs(real_logs, base="crazyflie", mass=0.027)


def fit(data, drone=1, **options):
    options = {"base": BASES[drone], "mass": DRONES[drone].mass, "command": "speed"} | options
    return flight.fit_logs(io.BytesIO(data.encode() if isinstance(data, str) else data), **options)


def assert_recovered(found, drone):
    np.testing.assert_allclose(authorities(found.airframe), authorities(drone), rtol=0.1)
    np.testing.assert_allclose(found.airframe.lag, drone.lag, rtol=0.1)


def test_the_real_logs_meet_their_targets(real):
    assert all(0.05 <= lag <= 0.10 for lag in real.airframe.lag)
    assert real.airframe.hover_command == pytest.approx(0.635, abs=0.015)
    assert real["thrust"].r2 >= 0.88 and real["roll"].r2 >= 0.75 and real["pitch"].r2 >= 0.75
    assert real.airframe.command == "pwm" and all(each.fitted for each in real.fits) and not real.notes
    # When the motors start and when the drone hits the ground, as plots of the logs show them.
    flights = [(5.1, 42.7), (11.5, 54.3), (14.4, 22.5), (27.1, 33.2)]
    for (_, start, end), (first, last) in zip(real.airborne, flights, strict=True):
        assert first < start < first + 1.5 and last - 1.5 < end < last


def test_the_file_allows_for_the_limits_of_the_crazyflies_firmware(real, real_logs):
    drone = real.airframe
    assert sum(drone.thrust) > 0.12 > sum(drone.thrust) * drone.ranges["thrust"][0] * 1.05
    assert drone.dead_zone == 0 and np.polyval(drone.thrust[::-1], np.linspace(0, 1)).min() > 0.107 * 0.12
    base = dataclasses.replace(flight.Airframe.load("crazyflie"), dead_zone=0.3)
    drone = flight.fit_logs(real_logs[2], base=base, mass=0.027).airframe
    assert np.polyval(drone.thrust[::-1], drone.dead_zone) == pytest.approx(0.3 * 0.12, rel=0.01)
    assert "commands at most 0.12 N" in flight.fit_logs(real_logs[2], base=base, mass=0.04).notes[0]


def test_an_earlier_fit_as_the_base_keeps_the_firmwares_limit(real, real_logs):
    again = flight.fit_logs(real_logs[0], base=real.airframe, mass=0.027).airframe
    before, after = (sum(drone.thrust) * drone.ranges["thrust"][0] for drone in (real.airframe, again))
    assert after == pytest.approx(before, rel=0.002)


def test_a_mass_far_from_the_bases_is_named(flown):
    [note] = fit(csv(slower(flown[1], 10)), mass=4 * DRONES[1].mass).notes
    assert "the mass is" in note and "base's" in note


@pytest.mark.parametrize(("drone", "kind"), list(enumerate([*FORMATS, *FORMATS][:HOVER])))
def test_a_random_drone_is_recovered(flown, drone, kind):
    found, truth = fit(FORMATS[kind](flown[drone]), drone), DRONES[drone]
    assert_recovered(found, truth)
    assert found.airframe.delay == pytest.approx(truth.delay, abs=0.007)
    assert found.airframe.hover_command == pytest.approx(truth.hover_command, abs=0.02)
    [(_, start, end)] = found.airborne
    assert TAKE_OFF < start < TAKE_OFF + 2 and end > SECONDS - LANDING and not found.notes
    for key in ("inertia", "lag"):
        low, high = found.airframe.ranges[key]
        factors = np.divide(getattr(truth, key), getattr(found.airframe, key))[:2]
        assert ((low < factors) & (factors < high)).all()


def test_the_uncertainty_widens_the_ranges(real):
    for key, names, margin in (
        ("inertia", ("roll", "pitch"), 1.25),
        ("torque", ("yaw",), 1.3),
        ("lag", ("rising lag", "falling lag"), 1.3),
    ):
        error = max(real[name].error / real[name].value for name in names)
        factor = margin * np.exp(2 * error)
        assert error > 0.01 and real.airframe.ranges[key] == pytest.approx((1 / factor, factor), rel=1e-3)


def test_a_hover_keeps_the_bases_values(flown):
    base, log = BASES[HOVER], io.BytesIO(sd_card(flown[HOVER][::4]))
    with pytest.warns(UserWarning, match="did not excite the .* to fit it, ") as caught:
        drone = flight.identify(log, base=base, mass=base.mass)
    assert len(caught) == 7
    assert drone == dataclasses.replace(base, name="identified", thrust=drone.thrust, command="pwm")
    assert drone.hover_command == pytest.approx(DRONES[HOVER].hover_command, abs=0.015)


def test_only_what_was_excited_is_fitted(flown):
    found, base = fit(ulog(slower(flown[ROLL_ONLY], 4)), ROLL_ONLY), BASES[ROLL_ONLY]
    assert found["roll"].fitted and not found["pitch"].fitted and not found["yaw"].fitted
    assert found.airframe.inertia[1:] == base.inertia[1:] and found.airframe.torque == base.torque
    assert any("pitch" in note and "forwards and backwards" in note for note in found.notes)


@pytest.mark.parametrize("kind", list(FORMATS)[1:])
def test_a_log_is_used_up_to_its_cut(flown, kind):
    data = FORMATS[kind](flown[1])
    found = fit(data[: len(data) * 3 // 4 + 11])
    assert ["cut short" in note for note in found.notes] == [True]
    assert found.airborne[-1][2] == pytest.approx(SECONDS * 3 / 4, abs=0.3)
    assert_recovered(found, DRONES[1])


def test_a_crash_with_the_motors_still_running_is_left_out(flown):
    rows = slower(flown[1], 10)
    rows[2000:, 1:7] = np.resize(rows[100:290, [3, 2, 1, 4, 5, 6]], (len(rows) - 2000, 6))
    found = fit(csv(rows))
    assert 19 < found.airborne[-1][2] < 20
    assert_recovered(found, DRONES[1])


def test_a_gap_in_a_log_is_left_out(flown):
    found = fit(csv(np.delete(slower(flown[1], 10), slice(1200, 1250), axis=0)))
    assert found.airborne[0][2] <= 12 and found.airborne[1][1] >= 12.5
    assert_recovered(found, DRONES[1])


def test_px4s_parameters_give_the_motors_places(flown):
    order, rows = (3, 0, 1, 2), slower(flown[1], 10)
    parameters = {"THR_MDL_FAC": 0.3}
    for motor, rotor in enumerate(order):
        (x, y), spin = BASES[1].rotors[rotor], BASES[1].spin[rotor]
        parameters |= {f"CA_ROTOR{motor}_{k}": v for k, v in {"PX": x, "PY": -y, "KM": -spin / 20}.items()}
    data = ulog(rows, order, **parameters)
    found = fit(data, command=None)
    assert_recovered(found, DRONES[1])
    assert found.airframe.command == "force"
    outwards = dataclasses.replace(BASES[1], spin=(1, -1, 1, -1))
    assert_refused(lambda: fit(data, base=outwards), hd.FileError, ["spin = [-1, 1, -1, 1]"])


@pytest.mark.parametrize("order", [(1, 0, 2, 3), (2, 1, 0, 3), (0, 2, 3, 1), (1, 2, 3, 0), (2, 3, 0, 1)])
def test_a_wrong_motor_order_is_refused(flown, order):
    rows = slower(flown[1], 10)
    rows[:, 7:] = rows[:, 7:][:, order]
    assert_refused(lambda: fit(csv(rows)), hd.FileError, ["motor order"])


@pytest.mark.parametrize(
    ("columns", "factor", "words"),
    [
        ([3], -1, ["wrong sign", "z up"]),
        ([4], -1, ["axis sign", "roll goes against"]),
        ([5], -1, ["axis sign", "pitch goes against"]),
        ([6], -1, ["axis sign", "yaw goes against"]),
        ([0], 1000, ["t (ms)"]),
        ([1, 2, 3], 1 / 9.81, ["acc_z (g)"]),
        ([4, 5, 6], 57.3, ["deg/s"]),
        ([7, 8, 9, 10], 65535, ["from 0 to 1"]),
        ([7, 8, 9, 10], 0, ["no flight"]),
    ],
)
def test_a_wrong_sign_or_unit_is_refused(flown, columns, factor, words):
    rows = slower(flown[1], 10)
    rows[:, columns] *= factor
    assert_refused(lambda: fit(csv(rows)), hd.FileError, words)


def test_a_run_on_the_bench_is_no_flight(flown):
    rows = slower(flown[1], 10)
    rows[:, 1:7] = np.resize(rows[100:290, 1:7], (len(rows), 6))
    assert_refused(lambda: fit(csv(rows)), hd.FileError, ["no flight"])


def test_unusable_logs_and_arguments_are_refused(flown):
    rows = slower(flown[1], 10)
    text, card = csv(rows), sd_card(rows)
    for data, words in [
        (b"", ["SD-card log, a ULog or CSV"]),
        (card[:60], ["header"]),
        (b"\xbc\x03" + card[2:], ["version 3"]),
        (card.replace(b"gyro.y", b"mag.yy"), ["lacks", "gyro.y"]),
        (ulog(rows)[:12], ["damaged"]),
        (ulog(rows, motors_every=10), ["10 times a second", "SDLOG_PROFILE"]),
        (ulog(rows, CA_ROTOR_COUNT=6), ["quadrotor"]),
        (HEADER, ["no rows"]),
        (text.replace("gyro_z", "yaw"), ["no column gyro_z"]),
        (text.replace("gyro_z", "gyro_z (rpm)"), ["unit", "deg/s"]),
        (text.replace(HEADER, CRAZYFLIE_HEADER), ["span only", "t (s)"]),
        (bytes(range(256)), ["SD-card log, a ULog or CSV"]),
        (text + text.partition("\n")[2], ["goes back"]),
        (text.replace("\n0.01450", "\nlater"), ["line 3", "later"]),
    ]:
        assert_refused(lambda: fit(data), hd.FileError, words)  # noqa: B023
    assert_refused(lambda: fit(text, mass=1000 * DRONES[1].mass), hd.ArgumentError, ["grams"])
    assert_refused(lambda: fit(text, base="x500", mass=27), hd.ArgumentError, ["grams"])
    assert_refused(lambda: fit(text, base="any"), hd.ArgumentError, ["any", "rotor positions"])
    assert_refused(lambda: fit(card, command="force"), hd.ArgumentError, ["PWM", "leave the command out"])
    assert_refused(lambda: fit(text, command="volts"), hd.ArgumentError, ["pwm"])
    options = {"base": BASES[1], "mass": DRONES[1].mass}
    assert_refused(lambda: flight.identify([], **options), hd.ArgumentError, ["at least one"])
    for other, words in ((card, ["same flight"]), (ulog(rows), ["pwm and speed"])):
        logs = [io.BytesIO(card), io.BytesIO(other)]
        assert_refused(lambda: flight.identify(logs, **options), hd.FileError, words)  # noqa: B023


CRAZYFLIE_HEADER = "timestamp,acc.x,acc.y,acc.z,gyro.x,gyro.y,gyro.z,motor.m1,motor.m2,motor.m3,motor.m4"
UNITS_HEADER = "Time [ms],AX (g),AY (g),AZ (g),GX (°/s),GY (°/s),GZ (°/s),M1 (%),M2 (%),M3 (%),Motor 4 (%)"
SI_HEADER = HEADER.replace("t,", "t (µs),", 1).replace("acc_x", "acc_x (m/s²)")
IN_UNITS = np.array([1000, *[1 / 9.81] * 3, *[180 / np.pi] * 3])


@pytest.mark.parametrize(
    "save",
    [
        lambda rows: "\ufeffFlight 3\r\n\r\n" + csv(rows).replace("\n", "\r\n") + ",,,\r\n",
        lambda rows: csv(rows).replace(",", ";").replace(".", ","),
        lambda rows: csv(rows[:, ::-1], "# " + ",".join(HEADER.split(",")[::-1])).replace(",", "\t"),
        lambda rows: csv(rows * [*IN_UNITS, *[100] * 4], UNITS_HEADER),
        lambda rows: csv(rows * [*IN_UNITS, *[65535] * 4], CRAZYFLIE_HEADER),
        lambda rows: csv(rows * [*IN_UNITS, *[100] * 4], UNITS_HEADER).encode("cp1252"),
        lambda rows: ("Flug über Köln\n" + csv(rows * [1e6, *[1] * 10], SI_HEADER)).encode("cp1252"),
        lambda rows: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', csv(rows)),
        lambda rows: csv(rows).replace("\n", ",armed; level\n").replace("armed; level", "mode", 1),
    ],
)
def test_csv_is_read_as_people_save_it(flown, save):
    rows = flown[1][8000:8020]
    data = save(rows)
    log = _read(io.BytesIO(data.encode() if isinstance(data, str) else data))
    read = np.hstack([log.accelerometer, log.gyro[:, 1:], log.motors[:, 1:]])
    np.testing.assert_allclose(read, rows, atol=1e-4)
    assert not log.notes


ROW = "0.5,0,0,9.8,0,0,0,1,1,1,1"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        *[
            (f"{HEADER}\n{ROW}\n".encode(encoding), ["not UTF-8", "save it as UTF-8"])
            for encoding in ("utf-16", "utf-16-be", "utf-32")
        ],
        (f"{HEADER}\n{ROW}\n".replace("9.8", "9.8°").encode("cp1252"), ["save it as UTF-8", "line 2"]),
        *[
            (f'{HEADER}\n{ROW}\n"{t}"{ROW[3:]}\n'.encode(), ["line 3", t, "thousands separators"])
            for t in ("1,250", "1,250.5", "1,250,000", "1.250,5", "1 250")
        ],
        (f'{HEADER}\n{ROW}\n1,,,,,,,"45,000",1,1,1\n'.encode(), ["line 3", "45,000", "thousands"]),
    ],
)
def test_csv_that_cannot_be_read_is_refused_with_the_cause(data, words):
    assert_refused(lambda: _read(io.BytesIO(data)), hd.FileError, words)


def test_a_stray_byte_is_not_blamed_for_another_fault():
    with pytest.raises(hd.FileError, match="no rows") as caught:
        _read(io.BytesIO(f"Köln\n{HEADER}\n".encode("cp1252")))
    assert "UTF-8" not in str(caught.value)


def test_the_command_writes_a_file_only_for_a_good_fit(cli, cli_text, flown):
    rows = slower(flown[1], 10)
    Path("good.csv").write_text(csv(rows))
    Path("wrong.csv").write_text(csv(rows * [1, 1, 1, 1, 1, -1, 1, 1, 1, 1, 1]))
    Path("calm.csv").write_text(csv(slower(flown[HOVER], 10)))
    BASES[1].save("base.toml")
    options = ["--base", "base.toml", "--mass", DRONES[1].mass, "--command", "speed", "--out"]
    out, _ = cli_text("identify", "good.csv", *options, "drone.toml", "--plot", "fits.svg")
    assert "held-out R²" in out and "pitch: held-out" in Path("fits.svg").read_text()
    drone = flight.Airframe.load("drone.toml")
    assert drone == fit(csv(rows)).airframe

    error = cli("identify", "good.csv", "wrong.csv", *options, "drone.toml", code=2)["error"]
    assert "cannot use wrong.csv" in error["message"]
    fields = cli("identify", "calm.csv", *options, "drone.toml", code=1)
    assert fields["file"] is None and len(fields["warnings"]) == 7
    for name in ("good.csv", "base.toml", "absent/drone.toml"):
        cli("identify", "good.csv", *options, name, code=2)
    assert flight.Airframe.load("drone.toml") == drone and flight.Airframe.load("base.toml") == BASES[1]
    assert len(os.listdir()) == 6


def test_scipy_and_pyulog_are_needed_only_to_identify(flown, tmp_path):
    (tmp_path / "ulog").write_bytes(ulog(flown[1][:10]))
    (tmp_path / "card").write_bytes(sd_card(flown[1][:10]))
    code = """
        import sys
        sys.modules["scipy"] = sys.modules["pyulog"] = None
        from hyperdrone import flight
        for name in ("/ulog", "/card"):
            try:
                flight.identify(sys.argv[1] + name, base="crazyflie", mass=0.027)
            except ImportError as error:
                print(error)
    """
    first, second = run_python(code, str(tmp_path)).splitlines()
    assert "pip install pyulog" in first and "pip install scipy" in second
