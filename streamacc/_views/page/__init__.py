"""The status page, the report on files, and the templates of the labelling page."""
