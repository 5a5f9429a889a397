"""KITTI, nuScenes and CARLA, read as messages."""
