"""The model, its recurrent state and its metadata."""
