"""Fetches the schemas that `_records` decodes with: from a Schema Registry, or from files."""
