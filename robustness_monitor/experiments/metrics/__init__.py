"""What is measured of a trial. Each metric leaves parts, which are pooled over recordings and seeds."""
