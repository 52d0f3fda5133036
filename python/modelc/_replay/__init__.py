"""The `modelc-replay` command. See docs/replay.md."""
