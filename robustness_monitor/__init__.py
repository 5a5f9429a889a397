"""Detectors, and the monitor that scores them. Used through the `sensor-faults` command."""

__all__: list[str] = []
