"""The ROS 2 edge: the injector and player nodes, and what they need to run."""
