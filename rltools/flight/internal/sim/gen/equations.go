package main

import "hyperdrone/rltools/flight/internal/sim/record"

type (
	drone  = record.Drone[num]
	body   = record.Body[num]
	course = record.Course[num]
	fix    = record.Fix[num]
	noise  = record.Noise[num]
	sight  = record.Sight[num]
	motors = record.Motors[num]
)

const (
	dt, gravity                  = 0.01, 9.81
	positionClamp, velocityClamp = 0.5, 1
	// A drone is lost when it spins at lostRate, or meets the ground faster than crashSpeed or tilted by over 45°.
	lostRate, crashSpeed, crashTilt = 35, 1.5, 0.707
	// mostRate keeps a lost drone's numbers finite.
	mostRate = 60
)

// rotation returns a unit quaternion's matrix, row by row.
func rotation(q [4]num) [9]num {
	w, x, y, z := q[0], q[1], q[2], q[3]
	x2, y2, z2 := add(x, x), add(y, y), add(z, z)
	xx, yy, zz, xy, xz, yz := mul(x, x2), mul(y, y2), mul(z, z2), mul(x, y2), mul(x, z2), mul(y, z2)
	wx, wy, wz := mul(w, x2), mul(w, y2), mul(w, z2)
	return [9]num{
		sub(c(1), add(yy, zz)), sub(xy, wz), add(xz, wy),
		add(xy, wz), sub(c(1), add(xx, zz)), sub(yz, wx),
		sub(xz, wy), add(yz, wx), sub(c(1), add(xx, yy)),
	}
}

// turning returns ½ q ⊗ (0, ω).
func turning(q [4]num, rates [3]num) (dq [4]num) {
	var h [3]num
	for i := range h {
		h[i] = mul(rates[i], c(0.5))
	}
	dq[0] = neg(dot(q[1:], h[:]))
	for i := range h {
		j, k := (i+1)%3, (i+2)%3
		dq[1+i] = sub(add(mul(q[0], h[i]), mul(q[1+j], h[k])), mul(q[1+k], h[j]))
	}
	return dq
}

func normalized(q [4]num) [4]num {
	scale := div(c(1), sqrt(dot(q[:], q[:])))
	for i := range q {
		q[i] = mul(q[i], scale)
	}
	return q
}

// observe returns the sensors' readings of a body. seen is the latest fix of its position and velocity.
func observe(d drone, b body, k course, seen fix, n noise) (s sight) {
	var wrong [3]num
	for i := range 3 {
		s.Position[i] = clamp(add(sub(seen.Position[i], k.Target.Position[i]), mul(d.Noise[0], n.Position[i])), positionClamp)
		s.Velocity[i] = clamp(add(sub(seen.Velocity[i], k.Target.Velocity[i]), mul(d.Noise[2], n.Velocity[i])), velocityClamp)
		s.Rates[i] = add(b.Rates[i], d.GyroBias[i], mul(d.Noise[3], n.Rates[i]))
		wrong[i] = add(d.AttitudeBias[i], mul(d.Noise[1], n.Attitude[i]))
	}
	q := turning(b.Attitude, wrong)
	for i := range q {
		q[i] = add(b.Attitude[i], q[i])
	}
	s.Rotation = rotation(normalized(q))
	return s
}

// slope returns the body's derivative in time.
func slope(d drone, b body, battery num, push [3]num, setpoint [4]num) (s body) {
	var force [4]num
	for i, r := range b.Rotors {
		gap := sub(setpoint[i], r)
		s.Rotors[i] = mul(gap, choose(less(gap, c(0)), d.Fall, d.Rise))
		force[i] = mul(battery, add(d.Thrust[i][0], mul(r, add(d.Thrust[i][1], mul(r, d.Thrust[i][2])))))
	}
	for i := range 3 {
		s.Rates[i] = add(dot(d.Turn[i][:], force[:]), mul(d.Coupling[i], mul(b.Rates[(i+1)%3], b.Rates[(i+2)%3])))
	}
	lift, matrix := add(force[0], force[1:]...), rotation(b.Attitude)
	for i := range 3 {
		s.Velocity[i] = sub(add(push[i], mul(lift, matrix[3*i+2])), mul(d.Drag, b.Velocity[i]))
	}
	s.Position, s.Attitude = b.Velocity, turning(b.Attitude, b.Rates)
	return s
}

// along returns b + h·s.
func along(b body, h float64, s body) body {
	steps := numbers(&s)
	for i, x := range fields(&b) {
		*x.at = add(*x.at, mul(c(h), steps[i]))
	}
	return b
}

// freeFlight takes one classical Runge-Kutta step.
func freeFlight(d drone, b body, k course, command motors) body {
	var setpoint [4]num
	for i, action := range command.Action {
		u := add(mul(action, c(0.5)), c(0.5))
		setpoint[i] = choose(less(u, d.DeadZone), c(0), u)
	}
	push := [3]num{add(d.Wind[0], k.Gust[0]), add(d.Wind[1], k.Gust[1]), add(d.Wind[2], k.Gust[2], c(-gravity))}
	at, sum := b, body{}
	for stage, weight := range []float64{1, 2, 2, 1} {
		s := slope(d, at, k.Battery, push, setpoint)
		if stage == 0 {
			sum = s
		} else {
			sum = along(sum, weight, s)
		}
		at = along(b, []float64{dt / 2, dt / 2, dt, 0}[stage], s)
	}
	next := along(b, dt/6, sum)
	next.Attitude = normalized(next.Attitude)
	for i, r := range next.Rotors {
		next.Rotors[i] = atMost(atLeast(r, c(0)), c(1))
	}
	for i, w := range next.Rates {
		next.Rates[i] = clamp(w, mostRate)
	}
	return next
}

// advance takes a step in which the motors get command, while the policy goes from previous to action.
func advance(d drone, b body, k course, previous, action, command motors, n noise) (next body, after course) {
	free := freeFlight(d, b, k, command)
	// The ground holds a drone where it meets it, until the thrust lifts it off.
	landed := less(free.Position[2], d.Ground)
	held := body{
		Position: [3]num{b.Position[0], b.Position[1], d.Ground}, Attitude: b.Attitude,
		Velocity: [3]num{c(0), c(0), c(0)}, Rates: [3]num{c(0), c(0), c(0)},
	}
	next = free
	for i, x := range numbers(&held) {
		if at := fields(&next)[i].at; x != nil {
			*at = choose(landed, x, *at)
		}
	}

	var miss fix
	for i := range 3 {
		offset, speed := sub(k.Target.Position[i], d.Swing.Centre[i]), k.Target.Velocity[i]
		after.Target.Position[i] = add(d.Swing.Centre[i], mul(offset, d.Swing.Cos[i]), mul(speed, d.Swing.SinOver[i]))
		after.Target.Velocity[i] = sub(mul(speed, d.Swing.Cos[i]), mul(offset, d.Swing.SinTimes[i]))
		after.Gust[i] = add(mul(k.Gust[i], d.GustKeep), mul(n.Gust[i], d.GustKick))
		miss.Position[i], miss.Velocity[i] = sub(next.Position[i], after.Target.Position[i]), sub(next.Velocity[i], after.Target.Velocity[i])
	}
	after.Battery = atLeast(sub(k.Battery, d.Drain), d.Empty)
	after.Distance = sqrt(dot(miss.Position[:], miss.Position[:]))

	upright := rotation(next.Attitude)[8]
	gentle := choose(less(free.Velocity[2], c(-crashSpeed)), c(0), choose(less(upright, c(crashTilt)), c(0), k.Alive))
	alive := choose(less(dot(next.Rates[:], next.Rates[:]), c(lostRate*lostRate)), choose(landed, gentle, k.Alive), c(0))
	after.Alive = choose(less(after.Distance, d.Reach), alive, c(0))
	after.Cost = mul(k.Alive, cost(d.Costs, next, miss, previous, action))
	return next, after
}

// softNorm is quadratic below its corner and linear above, so that small errors still have a gradient and large ones do
// not dominate.
func softNorm(x [3]num, corner float64) num {
	return sub(sqrt(add(c(corner*corner), dot(x[:], x[:]))), c(corner))
}

func cost(w record.Costs[num], b body, miss fix, previous, action motors) num {
	var change [4]num
	for i := range change {
		change[i] = sub(action.Action[i], previous.Action[i])
	}
	distance := softNorm(miss.Position, 0.002)
	// The policy cannot see how far beyond the clamp its velocity error is, so it must not go there.
	speed := softNorm(miss.Velocity, 0.1)
	excess := atLeast(sub(speed, c(velocityClamp)), c(0))
	return add(
		mul(w.Position, distance),
		mul(w.Straying, atLeast(sub(distance, c(0.8)), c(0))),
		mul(w.Velocity, add(speed, mul(c(3), mul(excess, excess)))),
		mul(w.Rates, softNorm(b.Rates, 0.5)),
		mul(w.ActionChange, dot(change[:], change[:])),
		mul(w.Heading, mul(b.Attitude[3], b.Attitude[3])),
		mul(w.Tilt, sub(c(1), rotation(b.Attitude)[8])),
		mul(w.Sinking, atLeast(sub(c(-0.3), miss.Position[2]), c(0))),
	)
}

// damped clips the gradient of a body to a norm of at most by.Limit.
func damped(g body, by record.Damping[num]) body {
	all := numbers(&g)
	scale := div(by.Limit, atLeast(sqrt(dot(all, all)), by.Limit))
	for _, x := range fields(&g) {
		*x.at = mul(*x.at, scale)
	}
	return g
}
