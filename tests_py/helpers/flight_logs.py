"""Simulated flights of random drones under a controller, and their log files."""

import dataclasses
import struct
import zlib

import numpy as np

from hyperdrone import flight

G, DT = 9.81, 0.001
SPIN = np.array([-1, 1, -1, 1])
HEADER = "t,acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z,m1,m2,m3,m4"
TAKE_OFF, LANDING = 3, 3  # the seconds before take-off and after landing


def random_drone(seed):
    """Return a drone, and a base that has its rotors and is otherwise wrong by up to a factor of 2."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return low * (high / low) ** rng.random()

    mass = between(0.03, 2.5)
    x, y = (0.03 * (mass / 0.03) ** 0.4 * between(0.85, 1.3) for _ in "xy")
    roll, pitch = (mass * x * y * between(0.3, 0.6) for _ in "xy")
    full, linear, lag = between(1.6, 4) * mass * G / 4, rng.uniform(0, 0.5), between(0.025, 0.11)
    drone = flight.Airframe(
        mass=mass,
        inertia=(roll, pitch, 0.9 * (roll + pitch)),
        rotors=((x, -y), (-x, -y), (-x, y), (x, y)),
        spin=SPIN,
        thrust=(0.01 * full, linear * full, (0.99 - linear) * full),
        torque=x * between(0.08, 0.3),
        lag=(lag, lag * between(0.9, 2)),
        delay=int(rng.integers(2, 16)) * DT,
        drag=rng.uniform(0.1, 0.5),
    )
    base = dataclasses.replace(
        drone,
        inertia=np.multiply(drone.inertia, between(0.5, 2)),
        torque=drone.torque * between(0.5, 2),
        thrust=(0, 0, full * between(0.8, 2)),
        lag=(0.06, 0.06),
        delay=0,
        drag=0,
    )
    return drone, base


def authorities(drone):
    x, y = np.abs(drone.rotors).mean(axis=0)
    return np.array([y, x, drone.torque]) / drone.inertia


def fly(drones, seconds=30, excite=1.0, seed=0):
    """Return [drones, rows, columns of HEADER] at 1 kHz: rest, idling, a piloted flight, a drop and rest.

    `excite` scales the pilot's climb, roll, pitch and yaw. The controller runs at 500 Hz on the noisy gyro.
    """
    rng, n, steps = np.random.default_rng(seed), len(drones), round(seconds / DT)

    def of(key):
        return np.array([getattr(drone, key) for drone in drones])

    mass, inertia, (c0, c1, c2), lag = (
        of("mass")[:, None],
        of("inertia"),
        of("thrust").T[..., None],
        of("lag"),
    )
    x, y = np.moveaxis(of("rotors"), 2, 0)
    levers = np.stack([np.ones((n, 4)), y, -x, of("torque")[:, None] * SPIN], axis=1)
    mixer = np.linalg.inv(levers)
    strength = rng.uniform(0.97, 1.03, (n, 4))
    trim = strength * rng.uniform(0.99, 1.01, (n, 4))
    late, drag = np.round(of("delay") / DT).astype(int), of("drag")[:, None]
    gain = (0.55 / (lag.mean(axis=1) + of("delay") + 0.01))[:, None] * [1, 1, 0.5]

    time = np.arange(steps) * DT
    hertz = np.exp(rng.uniform(np.log(0.4), np.log(3), (6, n, 4)))
    phases = [2 * np.pi * f * time[:, None, None] + rng.uniform(0, 7, (n, 4)) for f in hertz]
    # Slow waves are smaller, or they would turn a drone over.
    waves = sum(np.minimum(f, 1) * np.sin(phase) for f, phase in zip(hertz, phases, strict=True))
    sticks = waves * excite * [1.3, 0.7, 0.7, 0.7] * (time > TAKE_OFF + 1.5)[:, None, None]
    gusts = sum(np.sin(7 * f * time[:, None, None] + rng.uniform(0, 7, (n, 4))) for f in hertz**1.5)
    gusts = gusts * [0.05, 0.3, 0.3, 0.05]
    noise = rng.standard_normal((steps, n, 6)) * [0.4, 0.4, 0.4, 0.02, 0.02, 0.02]
    noise += rng.standard_normal((n, 6)) * [0.05, 0.05, 0.05, 0.005, 0.005, 0.005]
    shake = rng.uniform(0.5, 1, (n, 6, 4)) * np.c_[[1.5, 1.5, 1.5, 0.05, 0.05, 0.02]]
    top_speed = 2 * np.pi * 330 * (mass / 0.03) ** -0.2

    # The velocity and the direction of "up" are in the body's frame.
    velocity, rates, seen, summed, up = (np.zeros((n, 3)) for _ in range(5))
    up[:, 2] = 1
    height, r, angle, command = np.zeros(n), np.zeros((n, 4)), np.zeros((n, 4)), np.zeros((n, 4))
    log = np.zeros((steps, n, 11))
    log[:, :, 0] = time[:, None]
    each, a, b = np.arange(n), [1, 2, 0], [2, 0, 1]

    def cross(u, v):
        return u[:, a] * v[:, b] - u[:, b] * v[:, a]

    for step, t in enumerate(time):
        climb = (velocity * up).sum(axis=1)
        if t < TAKE_OFF or t > seconds - LANDING + 1.5:
            command = np.full((n, 4), 0.12 * (1 < t < TAKE_OFF))
        elif step % 2 == 0:
            goal = 3 if t < seconds - LANDING else -3
            lift = G + 2 * ((goal - height).clip(-2, 1) - climb) + sticks[step, :, 0]
            wanted = sticks[step, :, 1:] + 0.3 * gain * up[:, [1, 0, 2]] * [-1, 1, 0]
            summed += 2 * DT * 0.15 * gain * (wanted - seen)
            lift /= np.maximum(up[:, 2], 0.7)
            push = np.column_stack([mass[:, 0] * lift, inertia * gain * (wanted - seen + summed)])
            force = np.maximum((mixer @ push[..., None])[..., 0] / trim - c0, 0)
            command = np.round(255 * (2 * force / (c1 + np.sqrt(c1**2 + 4 * c2 * force))).clip(0.05, 1)) / 255
        log[step, :, 7:] = command
        gap = log[step - late, each, 7:] - r
        r = r + gap * -np.expm1(-DT / np.where(gap > 0, lag[:, :1], lag[:, 1:]))
        force = strength * (c0 + r * (c1 + r * c2)) * (1 - 0.03 * t / seconds)
        wrench = (levers @ force[..., None])[..., 0]
        felt = -drag * velocity
        felt[:, 2] += wrench[:, 0] / mass[:, 0] + gusts[step, :, 0]
        turn = (wrench[:, 1:] - cross(rates, inertia * rates)) / inertia + gusts[step, :, 1:]
        if (down := (height <= 0) & ((climb < -0.01) | (felt[:, 2] < G))).any():
            felt[down], turn[down] = G * up[down] - velocity[down] / 0.01, -rates[down] / 0.01
        velocity = velocity + DT * (felt - G * up - cross(rates, velocity))
        rates, up, height = rates + DT * turn, up - DT * cross(rates, up), height + DT * climb
        up /= np.sqrt((up * up).sum(axis=1, keepdims=True))
        angle += DT * top_speed * r
        sensed = np.hstack([felt, rates]) + noise[step] + (shake @ (r * np.sin(angle))[..., None])[..., 0]
        seen += 0.3 * (sensed[:, 3:] - seen)
        log[step, :, 1:7] = sensed
    return log.swapaxes(0, 1)


def slower(rows, factor):
    """Average the sensors, as their drivers do, and pick the commands."""
    groups = rows[: len(rows) // factor * factor].reshape(-1, factor, rows.shape[1])
    return np.hstack([groups[:, :, :7].mean(axis=1), groups[:, factor // 2, 7:]])


def csv(rows, header=HEADER):
    return "\n".join([header, *(",".join(f"{value:.5f}" for value in row) for row in rows.tolist()), ""])


def sd_card(rows, version=2):
    names = [f"{sensor}.{axis}(f)" for sensor in ("acc", "gyro") for axis in "xyz"]
    names += [f"motor.m{motor}(H)" for motor in "1234"]
    data = bytearray(struct.pack("<BHH", 0xBC, version, 2))
    data += b"\x07\0other\0\x01\0pm.vbat(l)\0"
    data += b"\xff\xfffixedFrequency\0\x0a\0" + "".join(f"{name}\0" for name in names).encode()
    clock, ticks = ("I", 1e3) if version == 1 else ("Q", 1e6)
    for i, row in enumerate(rows):
        stamp, pwm = round((row[0] + 20) * ticks), np.round(row[7:] * 65535).astype(int)
        data += struct.pack(f"<H{clock}6f4H", 0xFFFF, stamp, *row[1:4] / G, *np.degrees(row[4:7]), *pwm)
        if i % 100 == 0:
            data += struct.pack(f"<H{clock}l", 7, stamp, 4)
    return bytes(data + struct.pack("<I", zlib.crc32(data)))


def ulog(rows, order=(0, 2, 3, 1), motors_every=1, **parameters):
    """`order` has our rotor for each of PX4's motors."""

    def message(kind, body):
        return struct.pack("<Hc", len(body), kind) + body

    parts = [
        b"ULog\x01\x12\x35\x01" + bytes(8),
        message(b"B", bytes(40)),
        message(b"F", b"sensor_combined:uint64_t timestamp;float[3] gyro_rad;float[3] accelerometer_m_s2;"),
        message(b"F", b"actuator_motors:uint64_t timestamp;float[6] control;"),
    ]
    for name, value in parameters.items():
        key = f"float {name}".encode()
        parts.append(message(b"P", bytes([len(key)]) + key + struct.pack("<f", value)))
    parts += [message(b"A", b"\0\0\0sensor_combined"), message(b"A", b"\0\x01\0actuator_motors")]
    for i, (t, ax, ay, az, p, q, r, *motors) in enumerate(rows.tolist()):
        stamp = round((t + 20) * 1e6)
        parts.append(message(b"D", struct.pack("<HQ6f", 0, stamp, p, -q, -r, ax, -ay, -az)))
        if i % motors_every == 0:
            controls = [motors[rotor] or np.nan for rotor in order]
            parts.append(message(b"D", struct.pack("<HQ6f", 1, stamp, *controls, np.nan, np.nan)))
    return b"".join(parts)
