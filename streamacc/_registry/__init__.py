"""Fetches the schemas that `_formats` decodes with: from a Schema Registry, or from files."""
