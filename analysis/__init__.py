"""Arrays in, results out. Nothing here can see inside the simulator."""
