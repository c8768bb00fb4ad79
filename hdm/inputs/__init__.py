"""What users pass in: arrays, tables and streams, checked and scaled for a model."""
