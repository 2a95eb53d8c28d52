static inline float clamp(float x, float limit)
{
    return x > limit ? limit : x < -limit ? -limit : x;
}
