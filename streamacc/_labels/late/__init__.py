"""Late labels: a sample of examples is remembered, and matched by id with labels as they come."""
