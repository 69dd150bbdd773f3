"""Turns code into something that runs: boards, manifests, toolchains and the emulator."""
