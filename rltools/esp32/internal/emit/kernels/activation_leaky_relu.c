static float activation_leaky_relu(float x)
{
    return x < 0.0f ? 0.01f * x : x;
}
