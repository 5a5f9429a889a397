"""Pictures of sensors and boxes, for the dashboard and the report."""
