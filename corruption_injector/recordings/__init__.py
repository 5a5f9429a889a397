"""Bags, KITTI and the synthetic drive."""
