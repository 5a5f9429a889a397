"""The nuScenes data set."""
