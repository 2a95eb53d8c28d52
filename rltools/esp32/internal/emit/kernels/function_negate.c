static int function_negate(float *y, float x)
{
    *y = -x;
    return 1;
}
