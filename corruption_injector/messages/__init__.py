"""Plain data for each message type, and its CDR codec."""
