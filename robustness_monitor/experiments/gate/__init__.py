"""What fails a sweep: a requirement that is not met, or a figure that is worse than an earlier one."""
