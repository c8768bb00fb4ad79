"""Files as frames, and frames as matrices. pandas is imported only where it is used, since it is slow to."""
