"""Instructions per step of exported models, on emulated cores. Run with `make bench-firmware`."""
