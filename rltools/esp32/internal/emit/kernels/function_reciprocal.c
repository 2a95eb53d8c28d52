static int function_reciprocal(float *y, float x)
{
    *y = 1.0f / x;
    return 1;
}
