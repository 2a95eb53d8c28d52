/* The little of a Crazyflie's firmware that an out-of-tree controller meets, declared for tests on a PC. */
#ifndef STAND_IN_FIRMWARE_H
#define STAND_IN_FIRMWARE_H

#include <stdbool.h>
#include <stdint.h>

/* The compiler's command line gives THRUST_MAX and CONFIG_ENABLE_THRUST_BAT_COMPENSATED. */

typedef uint32_t stabilizerStep_t;
typedef struct { float x, y, z; } triple_t;
typedef struct { float x, y, z, w; } quaternion_t;
typedef struct { float roll, pitch, yaw; } angles_t;
typedef enum { modeDisable, modeAbs, modeVelocity } axis_mode_t;

typedef struct { triple_t gyro; } sensorData_t;
typedef struct { triple_t position, velocity; quaternion_t attitudeQuaternion; } state_t;

typedef struct {
    triple_t position, velocity;
    angles_t attitude, attitudeRate;
    quaternion_t attitudeQuaternion;
    float thrust;
    struct { axis_mode_t x, y, z, roll, pitch, yaw, quat; } mode;
    uint32_t timestamp;
    bool velocity_body;
} setpoint_t;

typedef struct {
    __extension__ union {
        struct { int16_t roll, pitch, yaw; float thrust; };
        float normalizedForces[4];
    };
    enum { controlModeLegacy, controlModeForce = 2 } controlMode;
} control_t;

typedef void controller_t(control_t *, const setpoint_t *, const sensorData_t *, const state_t *, const stabilizerStep_t);
controller_t controllerOutOfTree, controllerPid;
void controllerOutOfTreeInit(void), controllerPidInit(void);
bool controllerOutOfTreeTest(void), controllerPidTest(void);

/* Parameters and log variables become two tables that end with an empty row. */
typedef struct { const char *name; char type; volatile void *address; } variable_t;
#define PARAM_UINT8 'B'
#define PARAM_FLOAT 'f'
#define LOG_UINT8 'B'
#define LOG_FLOAT 'f'
#define PARAM_GROUP_START(group) const char parameters_group[] = #group; const variable_t parameters[] = {
#define LOG_GROUP_START(group) const char logs_group[] = #group; const variable_t logs[] = {
#define PARAM_ADD(type, name, address) {#name, type, address},
#define LOG_ADD PARAM_ADD
#define PARAM_GROUP_STOP(group) {0, 0, 0}};
#define LOG_GROUP_STOP PARAM_GROUP_STOP

#endif
