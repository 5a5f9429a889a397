"""One reader for each kind of bag file. Each gives channels and their bytes, and salvages what it can."""
