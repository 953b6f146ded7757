"""The first stage: records become counts of patterns, by domain and pane."""
