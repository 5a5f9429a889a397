"""The reference LiDAR detector. It has no weights, and sees nothing but the cloud."""
