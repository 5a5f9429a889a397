"""The ROS 2 edge: the detector and monitor nodes, and the demo's processes."""
