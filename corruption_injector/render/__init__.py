"""Ray casting and shading of simple solids."""
