"""The other libraries, each in its best forms. Their inputs are converted once, outside the timing."""
