"""What a trial tests: our components in this process, a ROS 2 stack, or a batch program."""
