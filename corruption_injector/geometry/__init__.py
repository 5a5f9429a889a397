"""Rigid transforms, the tf tree, boxes and camera projection."""
