"""Bytes in; timed bytes and ledger records out. Knows nothing of ROS, bags or the wall clock."""
