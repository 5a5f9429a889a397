"""The monitor's scores of a trajectory, under the faults that were on."""
