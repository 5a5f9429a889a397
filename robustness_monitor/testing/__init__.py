"""Tests of a user's ROS 2 stack under faults, in pytest."""
