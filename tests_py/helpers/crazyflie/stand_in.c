/*
 * A simple controller in the place of the firmware's PID, and the step from a command to four forces.
 * It has the habits that matter in a hand-over: its loops run at 100 and 500 Hz, and keep their results in between,
 * and a NaN stays in its integral until the thrust is 0.
 */
#include <math.h>

#include "firmware.h"

/* The test sets these: kg, and the share of a full motor that gives 1 rad/s^2 about each axis. */
float mass, authority[3];
control_t control;

static const float degree = 0.017453293f, full = 65535.0f;
static float push[3], collective, held_heading, integral;

/* It also turns a NaN into a number. */
static float limit(float x, float bound) { return fminf(fmaxf(x, -bound), bound); }

void controllerPidInit(void) {}
bool controllerPidTest(void) { return true; }

void controllerPid(control_t *out, const setpoint_t *goal, const sensorData_t *sensors, const state_t *state, const stabilizerStep_t tick)
{
    const quaternion_t q = state->attitudeQuaternion;
    const float heading = atan2f(2 * (q.w * q.z + q.x * q.y), 1 - 2 * (q.y * q.y + q.z * q.z));
    out->controlMode = controlModeLegacy;
    if (tick % 10 == 0) {
        push[0] = limit(3 * (goal->position.x - state->position.x) - 3 * state->velocity.x, 3);
        push[1] = limit(3 * (goal->position.y - state->position.y) - 3 * state->velocity.y, 3);
        const float climb = 6 * (goal->position.z - state->position.z) - 4 * state->velocity.z;
        integral += 0.001f * climb;
        push[2] = limit(climb + integral, 3);
        collective = full * mass * (9.81f + push[2]) / (4 * THRUST_MAX);
    }
    if (tick % 2 == 0) {
        if (goal->mode.z == modeDisable) collective = goal->thrust;
        if (goal->mode.x != modeAbs) push[0] = push[1] = 0;
        if (goal->mode.yaw == modeAbs) held_heading = goal->attitude.yaw * degree;
        const float c = cosf(heading), s = sinf(heading);
        const float roll = (s * push[0] - c * push[1]) / 9.81f - 2 * (q.y * q.z + q.w * q.x);
        const float pitch = (c * push[0] + s * push[1]) / 9.81f - 2 * (q.w * q.y - q.x * q.z);
        const float yaw = remainderf(held_heading - heading, 360 * degree);
        out->roll = (int16_t)limit(full * authority[0] * (35 * roll - 10 * sensors->gyro.x * degree), 10000);
        out->pitch = (int16_t)limit(full * authority[1] * (35 * pitch - 10 * sensors->gyro.y * degree), 10000);
        out->yaw = (int16_t)limit(full * authority[2] * (8 * yaw - 5 * sensors->gyro.z * degree), 5000);
    }
    out->thrust = collective;
    if (collective == 0) {
        out->roll = out->pitch = out->yaw = 0;
        held_heading = heading;
        integral = 0;
    }
}

/* One pass of the 1 kHz loop. It gives the forces of M1 to M4, unclipped. */
void run_tick(const setpoint_t *setpoint, const sensorData_t *sensors, const state_t *state, stabilizerStep_t tick, float *forces)
{
    static const int signs[4][3] = { {-1, -1, -1}, {-1, 1, 1}, {1, 1, -1}, {1, -1, 1} };
    controllerOutOfTree(&control, setpoint, sensors, state, tick);
    for (int i = 0; i < 4; i++) {
        const int turning = signs[i][0] * control.roll + signs[i][1] * control.pitch + signs[i][2] * control.yaw;
        forces[i] = control.controlMode == controlModeForce ? control.normalizedForces[i] : (control.thrust + (float)turning) / full;
    }
}
