"""KITTI's raw, tracking and object layouts."""
