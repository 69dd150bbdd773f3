"""Code that runs on the device: C and assembly sources, each with its manifest."""
