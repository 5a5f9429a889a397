"""Fog, rain and snow, which LiDARs and cameras both meet."""
