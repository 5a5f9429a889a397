"""What each topic is, where its sensor sits, and the one keeper of tf and CameraInfo."""
