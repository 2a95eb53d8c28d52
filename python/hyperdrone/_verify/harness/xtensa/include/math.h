/* The part of libm that ../libm.c supplies. */
#pragma once

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define fabsf(x) __builtin_fabsf(x)

float atan2f(float y, float x);
float erfcf(float x);
float expf(float x);
float expm1f(float x);
float log1pf(float x);
float sqrtf(float x);
float tanhf(float x);
