"""Recordings of the CARLA ROS bridge."""
