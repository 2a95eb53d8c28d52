"""Readers and writers of file formats. Each is imported on first use, with the packages that it needs."""
