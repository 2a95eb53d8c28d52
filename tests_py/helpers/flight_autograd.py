"""One drone with all of the simulator's extras, in PyTorch and in physical units."""

from dataclasses import dataclass

import torch
from flight_physics import DT, GRAVITY, Frame

# Where the costs' soft norms turn from quadratic to linear.
POSITION_CORNER, VELOCITY_CORNER, RATES_CORNER = 0.002, 0.1, 0.5
# A drone that spins as fast as the first costs nothing afterwards. The second bounds each body rate.
LOST_RATE, MOST_RATE = 35, 60


@dataclass
class World:
    """What a flight meets. Delays and the interval are in steps, and wind and gusts in m/s²."""

    frame: Frame
    rotor_gains: tuple = (1, 1, 1, 1)
    drain: float = 0  # the share of the thrust that each step takes
    empty: float = 1  # the share that is left in the end
    wind: tuple = (0, 0, 0)
    gust_keep: float = 0
    gust_kick: float = 0
    ground: float = -100
    noise: tuple = (0, 0, 0, 0)
    gyro_bias: tuple = (0, 0, 0)
    attitude_bias: tuple = (0, 0, 0)
    delay: int = 0
    first_action: float = 0  # what the motors get until the delay has passed
    fix_delay: int = 0
    fix_interval: int = 1
    # The target is at centre + size·sin(pace·t).
    centre: tuple = (0, 0, 0)
    size: tuple = (0, 0, 0)
    pace: tuple = (1, 1, 1)


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def product(a, b):
    vector = a[0] * b[1:] + b[0] * a[1:] + torch.linalg.cross(a[1:], b[1:])
    return torch.cat([(a[0] * b[0] - a[1:] @ b[1:])[None], vector])


def matrix(q):
    skew = torch.linalg.cross(torch.eye(3, dtype=q.dtype), q[None, 1:])
    return torch.eye(3, dtype=q.dtype) + 2 * q[0] * skew + 2 * skew @ skew


def slope(world, state, command, battery, push):
    frame, (_, v, q, w, r) = world.frame, state.split([3, 3, 4, 3, 4])
    (c0, c1, c2), (x, y), inertia = frame.thrust, tensor(frame.rotors).T, tensor(frame.inertia)
    forces = battery * tensor(world.rotor_gains) * (c0 + c1 * r + c2 * r**2)
    torque = torch.stack([y, -x, frame.torque * tensor(frame.spin)]) @ forces
    return torch.cat(
        [
            v,
            matrix(q)[:, 2] * forces.sum() / frame.mass - tensor([0, 0, GRAVITY]) + push - frame.drag * v,
            product(q, torch.cat([tensor([0]), w])) / 2,
            (torque - torch.linalg.cross(w, inertia * w)) / inertia,
            (command - r) / torch.where(command >= r, *tensor(frame.lag)),
        ]
    )


def advance(world, old, action, *conditions):
    command = (action + 1) / 2
    conditions = torch.where(command < world.frame.dead_zone, 0, command), *conditions
    k1 = slope(world, old, *conditions)
    k2 = slope(world, old + DT / 2 * k1, *conditions)
    k3 = slope(world, old + DT / 2 * k2, *conditions)
    k4 = slope(world, old + DT * k3, *conditions)
    p, v, q, w, r = (old + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)).split([3, 3, 4, 3, 4])
    if p[2] < world.ground:
        return torch.cat(
            [old[:2], tensor([world.ground, 0, 0, 0]), old[6:10], tensor([0, 0, 0]), r.clamp(0, 1)]
        )
    return torch.cat([p, v, q / q.norm(), w.clamp(-MOST_RATE, MOST_RATE), r.clamp(0, 1)])


def target(world, step):
    size, pace = tensor(world.size), tensor(world.pace)
    angle = pace * step * DT
    return torch.cat([tensor(world.centre) + size * angle.sin(), size * pace * angle.cos()])


def observe(world, states, previous, noise):
    now = len(states) - 1
    fix = states[max(0, now - now % world.fix_interval - world.fix_delay)][:6] - target(world, now)
    dp, dq, dv, dw = tensor(world.noise)[:, None] * noise
    # The error of the attitude is a small rotation, taken to first order.
    q = product(states[-1][6:10], torch.cat([tensor([1]), (tensor(world.attitude_bias) + dq) / 2]))
    rates = states[-1][10:13] + tensor(world.gyro_bias) + dw
    rotation = matrix(q / q.norm()).flatten()
    return torch.cat(
        [(fix[:3] + dp).clamp(-0.5, 0.5), rotation, (fix[3:] + dv).clamp(-1, 1), rates, previous]
    )


def cost_terms(state, goal, change):
    def soft(x, corner):
        return (x @ x + corner**2).sqrt() - corner

    speed = soft(state[3:6] - goal[3:], VELOCITY_CORNER)
    return {
        "Position": soft(state[:3] - goal[:3], POSITION_CORNER),
        "Velocity": speed + 3 * (speed - 1).relu() ** 2,
        "Rates": soft(state[10:13], RATES_CORNER),
        "ActionChange": change @ change,
        "Heading": state[9] ** 2,
        "Tilt": 1 - matrix(state[6:10])[2, 2],
        "Straying": (soft(state[:3] - goal[:3], POSITION_CORNER) - 0.8).relu(),
        "Sinking": (goal[2] - state[2] - 0.3).relu(),
    }


def fly(world, start, policy, noises, weights):
    """Return each step's observation, new state and cost. Noises [steps, 5, 3] end with the gust's."""
    states, actions, observations, costs = [start], [tensor([0] * 4)], [], []
    gust, alive = tensor([0, 0, 0]), True
    for k, noise in enumerate(noises):
        observations.append(observe(world, states, actions[-1], noise[:4]))
        actions.append(policy(k, observations[-1]).clamp(-1, 1))
        arriving = actions[-1 - world.delay] if k >= world.delay else tensor([world.first_action] * 4)
        battery = max(world.empty, 1 - k * world.drain)
        states.append(advance(world, states[-1], arriving, battery, tensor(world.wind) + gust))
        gust = world.gust_keep * gust + world.gust_kick * noise[4]
        terms = cost_terms(states[-1], target(world, k + 1), actions[-1] - actions[-2])
        costs.append(alive * sum(weight * terms[name] for name, weight in weights.items()))
        alive &= bool(states[-1][10:13].norm() < LOST_RATE)
    return torch.stack(observations), torch.stack(states[1:]), torch.stack(costs)
