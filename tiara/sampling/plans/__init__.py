"""Each plan is a generator of windows."""
