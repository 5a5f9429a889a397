"""The scoring loop behind the monitor node and offline runs. Its clock is handed in."""
