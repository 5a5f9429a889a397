"""What to inject, where and when."""
